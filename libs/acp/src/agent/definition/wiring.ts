import { z } from 'zod';
import type { AgentOptions, SessionOptions } from '../api/options.js';
import { mcpOptionSchema } from '../api/mcp-options.js';
import type { AgentDefinition, HandlerDeclaration } from './definition.js';
import { isCustomMethod, isProtocolMethod } from './handlers.js';

/** How messages name a handler: `@Prompt() method` or `onPrompt() handler`. */
export interface Wording {
  declaration(this: void, name: string): string;
  noun: string;
}

const flag = z.boolean().optional();
const text = z.string().min(1).optional();

const agentOptions = z.strictObject({
  name: text,
  version: text,
  title: text,
  authMethods: z.array(z.looseObject({ id: z.string(), name: z.string() })).optional(),
  requireAuth: flag,
  mcp: mcpOptionSchema,
  mcpHttp: flag,
  mcpSse: flag,
  additionalDirectories: flag,
  systemPrompt: z.union([z.boolean(), z.strictObject({ override: flag })]).optional(),
});

const promptOptions = z.strictObject({
  whenBusy: z.enum(['reject', 'queue', 'interrupt', 'steer']).optional(),
  resumable: flag,
  image: flag,
  audio: flag,
  embeddedContext: flag,
});

/** What is wrong with `options`, one line each. */
export function optionProblems(label: string, schema: z.ZodType, options: unknown): string[] {
  // Each schema runs once, so compiling it would only slow the start.
  const { issues = [] } = schema.safeParse(options, { jitless: true }).error ?? {};
  return issues.map(({ path, message }) => {
    const subject = path.length > 0 ? `the option "${path.join('.')}" is` : 'the options are';
    return `${label}: ${subject} invalid. ${message}.`;
  });
}

/** Everything that keeps an agent from being served, each with its fix. */
export function wiringProblems(
  agent: string,
  options: AgentOptions,
  handlers: readonly HandlerDeclaration[],
  { declaration, noun }: Wording,
): string[] {
  const problems = optionProblems(agent, agentOptions, options);
  const authMethods = problems.length === 0 ? (options.authMethods ?? []) : [];
  const find = (key: string): HandlerDeclaration | undefined =>
    handlers.find((handler) => handler.key === key);
  const a = (name: string): string => `${declaration(name)} ${noun}`;

  for (const handler of handlers) {
    const { label, name, method, schema } = handler;
    const first = find(handler.key) ?? handler;
    const say = (problem: string): number =>
      problems.push(`${label}: ${declaration(name)} ${problem}`);
    if (first !== handler) {
      say(`is given twice: ${first.label} already handles ${method}. Remove one of them.`);
    }
    if (name.startsWith('Ext') && !isCustomMethod(method)) {
      say(
        isProtocolMethod(method)
          ? `has the name "${method}", which the protocol defines. Use that method's own handler.`
          : `has the name "${method}", but extension names begin with "_". Use "_${method}".`,
      );
    }
    if (schema !== undefined && !('~standard' in Object(schema))) {
      say('has a schema that is no Standard Schema. Pass one from zod, valibot or arktype.');
    }
    if (name.startsWith('SetSession') && !find('session/new')) {
      const [what, field] =
        name === 'SetSessionMode' ? ['modes', 'modes'] : ['config options', 'configOptions'];
      say(
        `needs a ${a('NewSession')} that offers the ${what}. ` +
          `Add one that returns \`${field}\`, or remove this handler.`,
      );
    }
    problems.push(...optionProblems(label, promptOptions, handler.prompt ?? {}));
  }

  if (!find('session/prompt')) problems.push(`${agent}: there is no ${a('Prompt')}. Add one.`);
  if (options.additionalDirectories && !find('session/new')) {
    problems.push(
      `${agent}: \`additionalDirectories\` needs a ${a('NewSession')} that takes the directories. ` +
        'Add one, or remove the option.',
    );
  }
  for (const method of authMethods) {
    const subject = `${agent}: the auth method "${method.id}"`;
    if (authMethods.find(({ id }) => id === method.id) !== method) {
      problems.push(`${subject} is in \`authMethods\` twice. Give each its own id.`);
    } else if (!isTerminalAuth(method) && !find('authenticate')) {
      problems.push(
        `${subject} needs an ${a('Authenticate')}. Add one, or remove the auth method.`,
      );
    }
  }
  return problems;
}

export function isResumable({ handlers }: Pick<AgentDefinition, 'handlers'>): boolean {
  return handlers.get('session/prompt')?.prompt?.resumable === true;
}

/** What an agent lacks for its turns to be resumed, if it wants that. `hasUsers` says that sessions may have a user. */
export function resumableProblems(
  agent: Pick<AgentDefinition, 'handlers'>,
  sessions: Pick<SessionOptions, 'findUser'> | undefined,
  hasUsers: boolean,
): string[] {
  if (!isResumable(agent) || sessions?.findUser || (sessions && !hasUsers)) return [];
  const problem = sessions
    ? 'the option `sessions.findUser`, since a later attempt has only the id of its user. ' +
      'Set it, such as to `(id) => users.findById(id)`'
    : 'a session store. Set the option `sessions: { store }`, with a store from nestjs-acp/sql';
  return [`${agent.handlers.get('session/prompt')?.label}: \`resumable\` needs ${problem}.`];
}

export function isTerminalAuth(method: object): boolean {
  return 'type' in method && method.type === 'terminal';
}

export function throwProblems(problems: readonly string[]): void {
  if (problems.length === 0) return;
  const count = problems.length === 1 ? 'a problem' : `${problems.length} problems`;
  throw new Error(`nestjs-acp found ${count}:\n${problems.map((line) => `- ${line}`).join('\n')}`);
}
