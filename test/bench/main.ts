// npm run bench -- [--rounds N] [part of a case's name…]. docs/performance.md has the method.
import { parseArgs } from 'node:util';
import { CASES } from './cases.js';
import { median } from './measures.js';
import { MODEL_CASES } from './model-cases.js';
import { OVERVIEW_CASES } from './overview-cases.js';
import { PACE_CASES } from './pace-cases.js';
import { RESUME_CASES } from './resume-cases.js';

const { values, positionals } = parseArgs({
  options: { rounds: { type: 'string' } },
  allowPositionals: true,
});
const short = (number) => Number(number.toPrecision(3));

for (const { name, unit, sides, targets, rounds = 5 } of [
  ...CASES,
  ...OVERVIEW_CASES,
  ...PACE_CASES,
  ...MODEL_CASES,
  ...RESUME_CASES,
] as any[]) {
  if (positionals.length > 0 && !positionals.some((part) => name.includes(part))) continue;
  const names = Object.keys(sides);
  const results = [];
  for (let round = 0; round < Number(values.rounds ?? rounds); round++) {
    const result = {};
    for (const side of round % 2 === 0 ? names : names.toReversed())
      result[side] = await sides[side]();
    results.push(result);
  }
  const figures = names.map(
    (side) => `${side} ${short(median(results.map((result) => result[side])))}`,
  );
  const verdicts = Object.entries<number>(targets).map(([side, most]) => {
    const ratio = median(results.map((result) => result[names[0]] / (result[side] ?? 1)));
    return `${short(ratio)}${side === 'value' ? '' : ` × ${side}`} (target ${most}: ${ratio <= most ? 'met' : 'MISSED'})`;
  });
  console.log(
    `${name.padEnd(16)} ${figures.join(', ')} ${unit}\n${' '.repeat(17)}${verdicts.join(', ')}`,
  );
}
