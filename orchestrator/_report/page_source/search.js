// Finding cells by what a reader types, such as "no batch folding, learner=mn".

const wordsOf = text => text.toLowerCase().replace(/\s*=\s*/g, "=").split(/[\s,+_]+/).filter(Boolean);
const NEGATIONS = ["no", "not", "without", "w/o"], FILLERS = ["and", "or", "with"];

// Each phrase stands for some levels, as [factor, level]. A factor's name stands for its levels that are not off.
const phrases = new Map();
data.factors.forEach((factor, f) => factor.levels.forEach((level, index) => {
  const names = [factor.key, factor.name], own = [level.key, level.name];
  const isOn = !level.off && factor.levels.some(other => other.off);
  for (const text of [...own, ...names.flatMap(name => own.map(one => `${name}=${one}`)), ...(isOn ? names : [])]) {
    const phrase = wordsOf(text).join(" ");
    phrases.set(phrase, [...(phrases.get(phrase) ?? []), [f, index]]);
  }
}));

const hasMark = mark => cell => wordsOf(cell.texts[1]).includes(mark);
const marks = new Map([
  ...["best", "tied", "pareto"].map(mark => [mark, hasMark(mark)]),
  ["baseline", cell => cell.code.every((level, f) => !level || data.factors[f].condition)],
  ["failed", cell => cell.failed > 0],
]);

// The longest phrase that these words start with. A phrase must match whole, so that mn does not find pmn.
function leadingTerm(words) {
  for (let length = words.length; length > 0; length--) {
    const levels = phrases.get(words.slice(0, length).join(" "));
    if (levels) {
      const factors = new Set(levels.map(([f]) => f));
      const holds = cell => levels.some(([f, level]) => cell.code[f] === level);
      return {length, holds, factor: factors.size === 1 ? levels[0][0] : undefined};
    }
  }
  const [word, ...rest] = words;
  if (NEGATIONS.includes(word) && rest.length) {
    const {length, holds} = leadingTerm(rest);
    return {length: length + 1, holds: cell => !holds(cell)};
  }
  const contains = cell => FILLERS.includes(word) || `${cell.texts[0]} ${cell.key}`.toLowerCase().includes(word);
  return {length: 1, holds: marks.get(word) ?? contains};
}

// A cell must meet every term. Levels of one factor cannot hold at once, so any of them will do.
function matcher(typed) {
  const groups = new Map();
  for (let words = wordsOf(typed); words.length;) {
    const term = leadingTerm(words), key = term.factor ?? Symbol();
    groups.set(key, [...(groups.get(key) ?? []), term.holds]);
    words = words.slice(term.length);
  }
  return cell => [...groups.values()].every(terms => terms.some(holds => holds(cell)));
}
