// What a search box finds: a part of a name, or a list of names, however it was typed or pasted.
"use strict";
GW.search = (() => {
  const MOST_WORDS = 16; // in one name of a list
  // Browsers turn a pasted column's line ends into spaces, so a space may or may not end a name.
  const words = (text) => text.split(/[\s,;"'[\]]+/).filter(Boolean);
  const plain = (text) => words(text).join(" ").toLowerCase();

  /** The longest runs of the query's words that are whole names, and the words that are left. */
  function cut(query, isName) {
    const [found, left] = [new Set(), []];
    const all = words(query);
    for (let start = 0; start < all.length;) {
      const name = (end) => all.slice(start, end).join(" ").toLowerCase();
      let end = Math.min(start + MOST_WORDS, all.length);
      while (end > start && !isName(name(end))) end--;
      if (end > start) found.add(name(end));
      else left.push(all[start]);
      start = Math.max(end, start + 1);
    }
    return { found, left };
  }

  /** Gives the matching `rows`, and the words of a list that are `missing`. `namesOf` gives a row's names. */
  return (query, rows, namesOf) => {
    const whole = plain(query);
    if (!whole) return { rows, missing: [] };
    const names = Array.from(rows, (row) => namesOf(row).map(plain));
    const where = (test) => rows.filter((_, at) => names[at].some(test));
    const holding = where((name) => name.includes(whole));
    if (holding.length) return { rows: [...new Set([...where((name) => name === whole), ...holding])], missing: [] };
    const known = new Set(names.flat());
    const { found, left } = cut(query, (name) => known.has(name));
    if (found.size) return { rows: where((name) => found.has(name)), missing: left };
    const parts = query.split(",").map(plain).filter(Boolean);
    return { rows: where((name) => parts.some((part) => name.includes(part))), missing: [] };
  };
})();
