import { expect, it } from 'vitest';
import { canonicalPath } from './canonical-path.js';

const spellings = {
  '/': ['//', '/.', '/..', '/srv/..'],
  '/srv/shop': ['/srv/shop/', '/srv/shop/.', '//srv//./shop//', '/srv/shop/src/..'],
  '/srv/Shop': ['/srv/Shop/'],
  '/srv/a\\b': ['/srv/a\\b/'],
  '/srv/...': ['/srv/.../'],
  'c:\\': ['C:', 'C:/', 'c:\\..'],
  'c:\\code': ['C:\\code', 'C:/Code/', 'c:\\\\CODE\\.\\', 'C:\\a\\..\\code', '\\\\?\\C:\\code'],
  '\\\\host\\share\\a': [
    '\\\\Host\\Share\\A\\',
    '\\\\host/share/../a',
    '\\\\?\\UNC\\host\\share\\a',
  ],
};

it.each(Object.entries(spellings))('spells %s one way', (canonical, others) => {
  for (const path of [canonical, ...others]) expect(canonicalPath(path)).toBe(canonical);
});
