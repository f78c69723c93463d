// Prints what the built typings promise. API Extractor can't read `export type * as`, and it lists
// either none of the unexported types that the API names, or every internal class behind them.
import { join } from 'node:path';
import ts from 'typescript';
import { entries, root } from './manifest.js';

const printer = ts.createPrinter({ removeComments: true, newLine: ts.NewLineKind.LineFeed });
const isOurs = (node) => !node.getSourceFile().fileName.includes('/node_modules/');
const isPrivate = (node) =>
  ts.isClassElement(node) &&
  (ts.getCombinedModifierFlags(node) & ts.ModifierFlags.Private ||
    (node.name && ts.isPrivateIdentifier(node.name)));
const statementOf = (node) => ts.findAncestor(node, ({ parent }) => ts.isSourceFile(parent));
const sorted = (texts) => [...texts].sort((a, b) => a.localeCompare(b, 'en'));

function print(declaration) {
  const statement = statementOf(declaration);
  const strip = (node) =>
    isPrivate(node) ||
    node.kind === ts.SyntaxKind.ExportKeyword ||
    node.kind === ts.SyntaxKind.DeclareKeyword
      ? undefined
      : ts.visitEachChild(node, strip, undefined);
  const tags = ts
    .getJSDocTags(declaration)
    .map(({ tagName }) => tagName.text)
    .filter((tag) => tag === 'experimental' || tag === 'deprecated');
  const text = printer.printNode(ts.EmitHint.Unspecified, strip(statement), statement.parent);
  return [...tags.map((tag) => `/** @${tag} */`), text].join('\n');
}

/** The public API as Markdown, and the types that it names although no entry exports them. */
export function apiReport() {
  const files = entries.map(({ types }) => join(root, types));
  const program = ts.createProgram(files, { module: ts.ModuleKind.NodeNext, types: [] });
  const checker = program.getTypeChecker();
  const resolve = (symbol) =>
    symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol;
  const exported = files.map((file) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file))),
  );
  const seen = new Set(exported.flat().map(resolve));
  const forgotten = [];

  function follow(node) {
    if (isPrivate(node)) return;
    const found = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
    const symbol = found && resolve(found);
    const first = symbol && symbol.declarations?.[0];
    if (first && !seen.has(symbol) && isOurs(first) && !ts.isSourceFile(first)) {
      const isTopLevel = statementOf(first) === first || ts.isVariableDeclaration(first);
      // Users can't make such a class, so a constructor that takes it is not theirs to call.
      const isInjected =
        symbol.flags & ts.SymbolFlags.Class && ts.findAncestor(node, ts.isConstructorDeclaration);
      if (isTopLevel && !isInjected) {
        seen.add(symbol);
        forgotten.push(symbol.name);
      }
    }
    ts.forEachChild(node, follow);
  }

  function describe(symbol) {
    symbol.declarations.forEach(follow);
    return symbol.declarations.map(print).join('\n');
  }

  function describeExport(alias) {
    const symbol = resolve(alias);
    const [first] = symbol.declarations;
    const isType = alias.declarations.some(ts.isTypeOnlyImportOrExportDeclaration);
    if (!isOurs(first)) {
      const [, from] = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(
        first.getSourceFile().fileName,
      );
      const what = ts.isSourceFile(first) ? `* as ${alias.name}` : `{ ${alias.name} }`;
      return `export ${isType ? 'type ' : ''}${what} from '${from}';`;
    }
    const note = isType && symbol.flags & ts.SymbolFlags.Value ? '// Only as a type.\n' : '';
    return note + describe(symbol);
  }

  const section = (title, items) => {
    const texts = sorted(items.map((item) => item.join(' '))).map((it) => it.replace(/\S+ /, ''));
    return `## ${title}\n\n\`\`\`ts\n${texts.join('\n\n')}\n\`\`\`\n`;
  };
  const sections = entries.map(({ name }, index) =>
    section(
      name,
      exported[index].map((alias) => [alias.name, describeExport(alias)]),
    ),
  );
  const title = '# The public API\n\n`npm run api` writes this file from the built typings.\n';
  return { text: [title, ...sections].join('\n'), forgotten };
}
