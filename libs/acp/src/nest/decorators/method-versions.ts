// A decorator that wraps a method replaces its function. `@UseGuards()` between two such decorators
// leaves its metadata on a function that nothing refers to afterwards, and the only way to learn of
// that function is to see `Reflect.defineMetadata()` being called on it.

/** The functions that got metadata since the last handler decorator was made or applied. */
let annotated: object[] = [];
/** The method whose remaining decorators may be running now. */
let current: { isOpen(): boolean; annotated: object[] } | undefined;
let isWatching = false;

/**
 * Call this when a decorator is made, which is before any decorator of its method runs.
 * `Reflect.defineMetadata` is the original again once the running code has ended.
 */
export function watchDecorators(): void {
  annotated = [];
  current = undefined;
  if (isWatching) return;
  isWatching = true;
  const { defineMetadata } = Reflect;
  Reflect.defineMetadata = (key, value, target, property?: string | symbol): void => {
    defineMetadata(key, value, target, property!);
    if (typeof target === 'function' && property === undefined) note(target);
  };
  queueMicrotask(() => {
    Reflect.defineMetadata = defineMetadata;
    isWatching = false;
    annotated = [];
    current = undefined;
  });
}

/**
 * The functions that a method has been, the written one first. Those from the decorators above the
 * caller join the list in a microtask.
 */
export function versionsOf(
  prototype: object,
  property: string | symbol,
  latest: unknown,
): object[] {
  const members = Object.getOwnPropertyDescriptors(prototype) as PropertyDescriptorMap;
  // The prototype keeps the method as it was written until every decorator has run.
  const written: unknown = members[property]?.value;
  const methods = new Set<unknown>(Object.values(members).map((member): unknown => member.value));
  const between = latest === written ? [] : annotated.filter((it) => !methods.has(it));
  const versions = [written, ...between, latest].filter((it) => typeof it === 'function');
  annotated = [];
  if (members[property]?.enumerable === false) followRest(prototype, property, versions);
  return versions;
}

/** Compiled code defines the method anew after its last decorator, which clears `enumerable`. */
function followRest(prototype: object, property: string | symbol, versions: object[]): void {
  const isOpen = (): boolean => Object.prototype.propertyIsEnumerable.call(prototype, property);
  const rest = (current = { isOpen, annotated: [] });
  Reflect.defineProperty(prototype, property, { enumerable: true });
  queueMicrotask(() => {
    // Decorators that are called by hand have no such end, so what followed may be another method's.
    if (isOpen()) Reflect.defineProperty(prototype, property, { enumerable: false });
    else versions.push(...rest.annotated);
  });
}

function note(target: object): void {
  const isClass = Object.getOwnPropertyDescriptor(target, 'prototype')?.writable === false;
  // A decorator that is kept in a constant was made before other classes were decorated.
  if (isClass) annotated = [];
  else (current?.isOpen() ? current.annotated : annotated).push(target);
}
