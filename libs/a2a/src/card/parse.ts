import type { AgentCard } from '@a2a-js/sdk';
import { legacyCompat, type Sdk } from '../transport/sdk.js';
import { isObject } from '#portable';
import { type JsonObject, objectsOf } from '../json.js';

const BINDINGS: Partial<Record<string, string>> = {
  JSONRPC: 'JSONRPC',
  HTTPJSON: 'HTTP+JSON',
  REST: 'HTTP+JSON',
  GRPC: 'GRPC',
};

/**
 * Makes a complete 1.0 card of a 0.3 card, a 1.0 card's JSON, or the SDK's own object. A part that
 * makes no sense is left out, as long as there is a way to reach the agent.
 */
export function parseCard(sdk: Sdk, raw: unknown, warn: (message: string) => void): AgentCard {
  if (!isObject(raw)) throw new Error('it is not a JSON object');
  const given = tidy(raw);
  if (typeof given.name !== 'string') throw new Error('it has no `name`');
  const { supportedInterfaces: listed, additionalInterfaces: additional } = given;
  const isLegacy = typeof given.url === 'string' && !(Array.isArray(listed) && listed.length > 0);
  if (!isLegacy && !Array.isArray(listed)) {
    throw new Error('it has neither a `supportedInterfaces` list nor a `url`');
  }
  const entries = ((isLegacy ? additional : listed) ?? []) as unknown[];
  const offers = objectsOf(entries)
    .map(tidy)
    .filter(({ url }) => typeof url === 'string');
  if (offers.length < entries.length) {
    if (!isLegacy && offers.length === 0) throw new Error('supportedInterfaces[0] has no `url`');
    warn("An interface on the agent's card has no `url`, and is left out.");
  }

  const capabilities = tidy(given.capabilities);
  const whole = {
    ...given,
    capabilities: { ...capabilities, extensions: objectsOf(capabilities.extensions) },
    skills: objectsOf(given.skills).map(tidy),
    signatures: objectsOf(given.signatures),
  };
  const card = isLegacy ? fromLegacy(sdk, whole, offers) : fromCurrent(sdk, whole, offers);
  card.securitySchemes = {};
  for (const [name, entry] of Object.entries(Object(given.securitySchemes) as JsonObject)) {
    const scheme = parseScheme(sdk, entry);
    if (scheme) card.securitySchemes = { ...card.securitySchemes, [name]: scheme };
    else warn(`The security scheme "${name}" on the agent's card is unknown, and is left out.`);
  }
  return card;
}

function fromCurrent(sdk: Sdk, given: JsonObject, offers: JsonObject[]): AgentCard {
  const supportedInterfaces = offers.map((offer) => ({
    ...offer,
    // Drafts of 1.0 had `transport`, and the version on the card itself.
    protocolBinding: bindingOf(offer.protocolBinding || offer.transport),
    protocolVersion: offer.protocolVersion || given.protocolVersion,
  }));
  return sdk.AgentCard.fromJSON({
    ...given,
    supportedInterfaces,
    securitySchemes: {},
    securityRequirements: objectsOf(given.securityRequirements),
  });
}

/** The SDK refuses a 0.3 card that lacks a list, which cards in the field do when it is empty. */
function fromLegacy(sdk: Sdk, given: JsonObject, offers: JsonObject[]): AgentCard {
  const { supportedInterfaces: _, protocolVersion, ...rest } = given;
  const requirements = (security: unknown): JsonObject[] =>
    objectsOf(security).filter((entry) => Object.values(entry).every(Array.isArray));
  return new sdk.DefaultAgentCardResolver({ legacyCompat }).normalizeAgentCard({
    ...rest,
    protocolVersion: typeof protocolVersion === 'number' ? `${protocolVersion}` : protocolVersion,
    preferredTransport: bindingOf(given.preferredTransport),
    additionalInterfaces: offers.map((offer) => ({
      ...offer,
      transport: bindingOf(offer.transport),
    })),
    defaultInputModes: listOf(given.defaultInputModes),
    defaultOutputModes: listOf(given.defaultOutputModes),
    security: requirements(given.security),
    securitySchemes: {},
    skills: objectsOf(given.skills).map((skill) => ({
      ...skill,
      tags: listOf(skill.tags),
      examples: listOf(skill.examples),
      inputModes: listOf(skill.inputModes),
      outputModes: listOf(skill.outputModes),
      security: requirements(skill.security),
    })),
  });
}

/** Cards of either version have schemes in the form of either, or in the SDK's own. */
function parseScheme(sdk: Sdk, entry: unknown): AgentCard['securitySchemes'][string] | undefined {
  if (!isObject(entry)) return undefined;
  if (isObject(entry.scheme) && entry.scheme.$case) return entry;
  const current = sdk.SecurityScheme.fromJSON(entry);
  if (current.scheme) return current;
  const lists = { skills: [], defaultInputModes: [], defaultOutputModes: [] };
  const holder = { url: '', capabilities: {}, ...lists, securitySchemes: { entry } };
  try {
    const resolver = new sdk.DefaultAgentCardResolver({ legacyCompat });
    return resolver.normalizeAgentCard(holder).securitySchemes.entry;
  } catch {
    return undefined;
  }
}

function bindingOf(given: unknown): string {
  const name = (typeof given === 'string' && given.trim()) || 'JSONRPC';
  return BINDINGS[name.toUpperCase().replaceAll(/[^A-Z]/g, '')] ?? name;
}

/** Python servers write `null` for what is absent, and at times their own names for the fields. */
function tidy(value: unknown): JsonObject {
  const camel = (key: string): string =>
    key.replaceAll(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
  const fields = Object.entries(isObject(value) ? value : {}).filter(([, field]) => field !== null);
  return Object.fromEntries(fields.map(([key, field]) => [camel(key), field]));
}

function listOf(value: unknown): unknown[] {
  return [value ?? []].flat();
}
