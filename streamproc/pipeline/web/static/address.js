// What is open lives in the address's fragment, so that it can be bookmarked, and Back works.

const id = (digits) => (/^\d{1,9}$/.test(digits) ? Number(digits) : undefined);

export function address() {
  const { cluster, theme, ...rest } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { ...rest, cluster: id(cluster), theme: id(theme) };
}

/** The path of the open cluster or theme, if one is. */
export function subject({ point, cluster, theme }) {
  if (point) return undefined;
  return cluster !== undefined ? `clusters/${cluster}` : theme !== undefined ? `themes/${theme}` : undefined;
}

/** It stays within the open group, unless `parts` has another, or null for none. */
export function link(parts) {
  const all = Object.entries({ group: address().group, ...parts });
  return `#${new URLSearchParams(all.filter(([, value]) => value || value === 0))}`;
}
