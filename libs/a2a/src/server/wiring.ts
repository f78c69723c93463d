import { isAbsolute } from 'node:path';
import { z } from 'zod';
import { type AgentServer, optionProblems } from '#internal';
import type { A2aServeOptions } from './options.js';

const SUBJECT = 'A2aModule.serve()';

const text = z.string().optional();
const texts = z.array(z.string()).optional();
const unserved = z.literal(false, 'is not served, so the card must not claim it').optional();

const schema = z.strictObject({
  agent: text,
  path: text,
  url: z.url({ protocol: /^https?$/ }).optional(),
  cwd: z.string().refine(isAbsolute, 'must be an absolute path').optional(),
  card: z
    .strictObject({
      name: text,
      description: text,
      version: text,
      skills: z
        .array(z.looseObject({ id: z.string(), name: z.string() }))
        .min(1)
        .optional(),
      provider: z.looseObject({ organization: z.string(), url: z.string() }).optional(),
      documentationUrl: text,
      iconUrl: text,
      defaultInputModes: texts,
      defaultOutputModes: texts,
      securitySchemes: z.record(z.string(), z.unknown()).optional(),
      securityRequirements: z.array(z.unknown()).optional(),
      capabilities: z
        .strictObject({
          streaming: z.boolean().optional(),
          pushNotifications: unserved,
          extendedAgentCard: unserved,
          extensions: z.array(z.looseObject({ uri: z.string() })).optional(),
        })
        .optional(),
    })
    .optional(),
});

/** What keeps an agent from being served with these options. */
export function wiringProblems(options: A2aServeOptions, server: AgentServer): string[] {
  const problems = optionProblems(SUBJECT, schema, options);
  const { agents } = server;
  if (!agents.get(options.agent)) {
    const wanted = options.agent === undefined ? 'no default agent' : `no agent "${options.agent}"`;
    const names = agents.names.map((name) => `"${name}"`).join(', ') || 'none';
    problems.push(`${SUBJECT}: there is ${wanted}. Set \`agent\` to one of: ${names}.`);
  }
  if (!server.options.sessions) {
    problems.push(
      `${SUBJECT} needs a session store, since tasks outlive requests. ` +
        'Give AcpModule.forRoot() the option `sessions: { store }`.',
    );
  }
  return problems;
}
