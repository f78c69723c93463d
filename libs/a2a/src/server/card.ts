import type { AgentCard } from '@a2a-js/sdk';
import type { AgentServer } from '#internal';
import { parseCard } from '../card/parse.js';
import type { A2aCardOptions } from './options.js';
import { inputModesOf } from './tasks/parts.js';
import type { ServerSdk } from './tasks/sdk.js';

const BEARER = { bearer: { httpAuthSecurityScheme: { scheme: 'Bearer' } } };

/** An agent's card, without its addresses. What is wrong with `given` goes to `server.problems`. */
export function cardOf(
  sdk: ServerSdk,
  server: AgentServer,
  agent: string,
  given: A2aCardOptions = {},
): AgentCard {
  // An agent that a factory makes for each caller declares nothing ahead.
  const definition = server.agents.definitionOf(agent);
  const takes = definition?.handlers.get('session/prompt')?.prompt ?? {};
  const {
    name = definition?.options.title ?? agent,
    description = `The agent ${name}.`,
    version = definition?.options.version ?? server.host.version,
    skills = [{ id: agent, name, description, tags: [agent] }],
    defaultInputModes = inputModesOf(takes),
    defaultOutputModes = ['text/plain'],
    securitySchemes = server.options.identify ? BEARER : {},
    securityRequirements = Object.keys(securitySchemes).map((key) => ({
      schemes: { [key]: { list: [] } },
    })),
  } = given;
  const capabilities = { streaming: true, pushNotifications: false, ...given.capabilities };
  const card = {
    ...given,
    name,
    description,
    version,
    // The protocol requires a tag.
    skills: skills.map((skill) => ({
      ...skill,
      tags: skill.tags?.length ? skill.tags : [skill.id],
    })),
    defaultInputModes,
    defaultOutputModes,
    securitySchemes,
    securityRequirements,
    capabilities,
    supportedInterfaces: [{ url: '' }],
  };
  return parseCard(sdk, card, (problem) => server.problems.push(`A2aModule.serve(): ${problem}`));
}
