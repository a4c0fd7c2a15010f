// Search of the groups' labels, ignoring case, accents, punctuation and the order of words.

// Letters that Unicode does not decompose, and the ampersand.
const TRANSLITERATIONS = {
  ß: "ss",
  æ: "ae",
  œ: "oe",
  ø: "o",
  ł: "l",
  đ: "d",
  ð: "d",
  þ: "th",
  ı: "i",
  "&": "and",
};

const normalizeLabel = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/./gu, (character) => TRANSLITERATIONS[character] ?? character)
    .replace(/[^\p{L}\p{N}]|ʼ|ʻ/gu, "");

/** Return a function from a query to the indices of the matching `labels`, best first. */
export function createLabelSearch(labels) {
  let normalizedLabels = null;
  return (query) => {
    normalizedLabels ??= labels.map(normalizeLabel);
    const lowercaseQuery = query.trim().toLowerCase();
    const normalizedQuery = normalizeLabel(query);
    const words = query.split(/\s+/).map(normalizeLabel);
    const predicates = [
      (i) => labels[i] === query,
      (i) => labels[i].toLowerCase() === lowercaseQuery,
      (i) => normalizedQuery && normalizedLabels[i] === normalizedQuery,
      (i) => normalizedQuery && normalizedLabels[i].startsWith(normalizedQuery),
      (i) => labels[i].toLowerCase().includes(lowercaseQuery),
      (i) => normalizedQuery && normalizedLabels[i].includes(normalizedQuery),
      (i) => normalizedQuery && words.every((word) => normalizedLabels[i].includes(word)),
    ];
    return [...new Set(predicates.flatMap((isMatch) => [...labels.keys()].filter(isMatch)))];
  };
}
