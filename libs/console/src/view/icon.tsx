import type { ComponentProps, VNode } from 'preact';

const PATHS = {
  logo: 'm6 7 5 5-5 5m7 0h5',
  menu: 'M4 7h16M4 12h16M4 17h16',
  plus: 'M12 5v14M5 12h14',
  close: 'M6 6l12 12M18 6 6 18',
  check: 'm5 13 4.5 4.5L19 7',
  chevron: 'm9 6 6 6-6 6',
  up: 'M12 19V5m-6 6 6-6 6 6',
  down: 'M12 5v14m-6-6 6 6 6-6',
  stop: 'M8 8h8v8H8zm2 2h4v4h-4zm2 1v2',
  copy: 'M9 9h11v11H9zM15 5V4H4v11h1',
  panel: 'M4 5h16v14H4zm10 0v14',
  theme: 'M12 4a8 8 0 1 0 0 16 8 8 0 0 0 0-16v16m2-15v14m2-13v12m2-10v8',
  attach: 'M17 8v8a5 5 0 0 1-10 0V7a3.3 3.3 0 0 1 6.6 0v9a1.6 1.6 0 0 1-3.2 0V8',
  lock: 'M6 11h12v9H6zm2.5 0V8a3.5 3.5 0 0 1 7 0v3',
  circle: 'M12 5a7 7 0 1 0 0 14 7 7 0 0 0 0-14',
  unknown: 'M8.5 9a3.5 3.5 0 1 1 5.2 3c-1.1.7-1.7 1.4-1.7 2.5m0 4v.01',
  folder: 'M3 6h6l2 2.5h10V19H3z',
  download: 'M12 4v11m-5-5 5 5 5-5M5 20h14',
  refresh: 'M19 12a7 7 0 1 1-2.5-5.4L19 9m0-5v5h-5',
  spinner: 'M12 5a7 7 0 1 0 7 7',
  read: 'M6 3h8l4 4v14H6zm3 9h6m-6 4h6',
  edit: 'm4 20 1-5L16 4l4 4L9 19zm10-14 4 4',
  delete: 'M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13',
  move: 'M4 12h15m-5-6 6 6-6 6',
  search: 'M11 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13m5 11.5 4.5 4.5',
  execute: 'M3 5h18v14H3zm4 4.5L10 12l-3 2.5m6 .5h4',
  think: 'M10 21h4m-5-4v-2a6 6 0 1 1 6 0v2z',
  fetch: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18c-5 5-5 13 0 18 5-5 5-13 0-18M3 12h18',
  switch_mode: 'M4 8h15l-4-4m5 12H5l4 4',
  other: 'M13 3 5 14h6l-1 7 9-11h-7z',
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name] ?? PATHS.other} />
    </svg>
  );
}

type IconButtonProps = { icon: IconName; label: string } & Pick<
  ComponentProps<'button'>,
  'onClick' | 'aria-expanded' | 'disabled' | 'id' | 'tabIndex'
> & { 'data-toggle'?: boolean };

export function IconButton({ icon, label, ...rest }: IconButtonProps): VNode {
  return (
    <button type="button" class="icon-button" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
