// What is open lives in the address's fragment, so that it can be bookmarked, and Back works.

export function address() {
  const { cluster, ...rest } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { ...rest, cluster: /^\d{1,9}$/.test(cluster) ? Number(cluster) : undefined };
}

export const link = (parts) =>
  `#${new URLSearchParams(Object.entries(parts).filter(([, value]) => value || value === 0))}`;
