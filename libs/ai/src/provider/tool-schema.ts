import { isObject } from '#portable';

type Schema = Record<string, unknown>;

const COMBINERS = ['oneOf', 'anyOf', 'allOf'];
/** What Anthropic or OpenAI refuse at the top of a tool's schema. */
const NOT_AT_TOP = [...COMBINERS, '$ref', 'not', 'enum'];
const MOST_DEPTH = 8;

/**
 * A tool's input schema in a form that providers take: a plain object, whose arrays all have `items`.
 * What that form can't say goes into its description. The input is still checked against the original.
 */
export function acceptedSchema(given: Schema): Schema {
  const moved = Object.entries(given).filter(([key]) => NOT_AT_TOP.includes(key));
  const schema: Schema = {
    ...Object.fromEntries(Object.entries(given).filter(([key]) => !NOT_AT_TOP.includes(key))),
    type: 'object',
    properties: given.properties ?? {},
  };
  if (moved.length > 0) {
    const rule = `The input must also fit this schema: ${JSON.stringify(Object.fromEntries(moved))}`;
    schema.description = [given.description, rule].filter(Boolean).join('\n');
    schema.properties = propertiesOf(branchesOf(given, given, new Set()));
  }
  return withItems(schema) as Schema;
}

/** The schema, and all that it combines or refers to. */
function branchesOf(schema: unknown, root: Schema, seen: Set<unknown>, depth = 0): Schema[] {
  if (!isObject(schema) || seen.has(schema) || depth > MOST_DEPTH) return [];
  seen.add(schema);
  const path = typeof schema.$ref === 'string' ? schema.$ref.split('/').slice(1) : [];
  const target = path.reduce<unknown>((node, key) => (Object(node) as Schema)[key], root);
  const inner = [target, ...COMBINERS.flatMap((key) => schema[key])];
  return [schema, ...inner.flatMap((it) => branchesOf(it, root, seen, depth + 1))];
}

/** A property that the branches differ on may have any of their forms. */
function propertiesOf(branches: readonly Schema[]): Schema {
  const forms = new Map<string, Map<string, unknown>>();
  for (const [name, form] of branches.flatMap((it) =>
    Object.entries(Object(it.properties) as Schema),
  )) {
    forms.set(
      name,
      (forms.get(name) ?? new Map<string, unknown>()).set(JSON.stringify(form), form),
    );
  }
  return Object.fromEntries(
    [...forms].map(([name, byText]) => {
      const anyOf = [...byText.values()];
      return [name, anyOf.length === 1 ? anyOf[0] : { anyOf }];
    }),
  );
}

function withItems(node: unknown): unknown {
  if (Array.isArray(node)) return node.map(withItems);
  if (!isObject(node)) return node;
  const entries = Object.entries(node).map(([key, value]) => [
    key,
    /^(const|default|enum|examples)$/.test(key) ? value : withItems(value),
  ]);
  const copy = Object.fromEntries(entries) as Schema;
  return copy.type === 'array' ? { ...copy, items: copy.items ?? {} } : copy;
}
