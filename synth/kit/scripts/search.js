// What a query finds: records, and the site's help and other pages.
const wordsOf = (text) => fold(text).match(/[\p{L}\p{N}]+/gu) ?? [];
const hasWord = (text, start) => wordsOf(text).some((word) => word.startsWith(start));

const search = (query, among) => {
  if (!query.trim()) return among;
  const wanted = wordsOf(query);
  const score = (record) => {
    const other = [record.within, ...record.values].join(" ");
    const hits = wanted.map((word) => [other, record.name].findLastIndex((text) => hasWord(text, word)) + 1);
    const exact = wordsOf(record.name).join() === wanted.join() ? 100 : 0;
    return SITE.looseSearch || hits.every(Boolean) ? hits.reduce((sum, hit) => sum + hit, exact) : 0;
  };
  const ranked = among.map((record) => [score(record), record]).filter(([points]) => points).sort((a, b) => b[0] - a[0]);
  // The best three keep the list's own order, so the first hit is not always the right one.
  const found = ranked.map(([, record]) => record);
  return [...among.filter((record) => found.slice(0, 3).includes(record)), ...found.slice(3)];
};

// An article is long enough to hold nearly any one word, so it must have them all. Matches in the title come first.
const searchPages = (query) => {
  const wanted = wordsOf(query);
  const having = (read) => SITE.pages.filter((page) => wanted.length && wanted.every((word) => hasWord(read(page), word)));
  return [...new Set([...having(({ name }) => name), ...having(({ name, text }) => `${name} ${text}`)])];
};

const hitList = (hits) => make("ul", { class: "w-rows" },
  hits.map((hit) => make("li", {}, linkTo(hit), make("span", { class: "muted" }, hit.within))));

on("input", ".w-live input", ({ value }) => {
  const hits = value.trim() ? [...search(value, SITE.records).slice(0, 6), ...searchPages(value).slice(0, 3)] : [];
  redraw(one(".w-hits"), hits.length ? hitList(hits) : note("No matches."));
});
