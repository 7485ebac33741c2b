// Comparing two cells. The interval is the one that `fewsweep compare` gives.

const MOST_OFFERED = 8, SIDES = ["a", "b"];
const finished = data.cells.filter(cell => cell.score);

const sumOfSquares = values => values.reduce((sum, value) => sum + value ** 2, 0);

// The variance of a difference of two scores and its degrees of freedom: paired within a group, and else Welch's.
function noiseOf(a, b) {
  if (a.group === b.group) {
    const columns = Object.keys({...a.deviations, ...b.deviations});
    const gaps = columns.map(column => (a.deviations[column] ?? 0) - (b.deviations[column] ?? 0));
    return [sumOfSquares(gaps), 2 / (1 / a.freedom + 1 / b.freedom)];
  }
  const [first, second] = [a, b].map(score => sumOfSquares(Object.values(score.deviations)));
  return [first + second, (first + second) ** 2 / (first ** 2 / a.freedom + second ** 2 / b.freedom)];
}

function withTuningLuck(variance, freedom, a, b) {
  const luck = sumOfSquares(a.shortfalls.map((value, i) => value - b.shortfalls[i]));
  const pooled = (variance + luck) ** 2 / (variance ** 2 / freedom + luck ** 2 / data.luckFreedom);
  return [variance + luck, Math.min(freedom, pooled)];
}

function critical(freedom) {
  const table = data.logCritical, place = (table.length - 1) / freedom, below = Math.min(Math.floor(place), table.length - 2);
  return Math.exp(table[below] + (place - below) * (table[below + 1] - table[below]));
}

// An end near zero gets further digits, since its side of zero matters.
function shown(value, decimals, plus = "", further = 0) {
  const text = Math.abs(value).toFixed(decimals);
  if (!Number(text) && value && further) return shown(value, decimals + 1, plus, further - 1);
  return `${value < 0 ? "-" : plus}${text}`;
}

function intervalText(low, high, decimals, plus) {
  return `[${shown(low, decimals, plus, 2)}, ${shown(high, decimals, plus, 2)}]`;
}

function scoreText(metric, cell) {
  const [mean, low, high] = metric.scores[cell.row];
  if (mean === undefined) return "–";
  return shown(mean, metric.decimals) + (low === undefined ? "" : ` ${intervalText(low, high, metric.decimals)}`);
}

function noiseText(a, b, gap) {
  if (Math.min(a.runs, b.runs) === 1) {
    return ". A cell with one run shows no noise, so this pair has no interval. An effect can have one, since it rests on many cells.";
  }
  const ofRuns = noiseOf(a, b), [variance, freedom] = withTuningLuck(...ofRuns, a, b), {factor, decimals, rounding} = data.metric;
  if (Math.sqrt(ofRuns[0]) <= rounding * (a.size + b.size)) return ". It is the same in every seed, so it has no interval.";
  const span = data.metric.span ?? Infinity, half = critical(freedom) * Math.sqrt(variance);
  const interval = intervalText(factor * Math.max(-span, gap - half), factor * Math.min(span, gap + half), decimals, "+");
  return `, 95% interval ${interval}, from ${a.runs === b.runs ? a.runs : `${a.runs} and ${b.runs}`} runs.`;
}

function differenceText(a, b) {
  if (a === b) return "Pick two different cells.";
  const gap = a.score.mean - b.score.mean, {name, factor, decimals, points} = data.metric;
  const ended = cell => cell.failed + cell.score.runs, differing = data.factors.filter((_, f) => a.code[f] !== b.code[f]);
  return [
    ...(a.failed || b.failed ? [`A fails in ${a.failed} of ${ended(a)} runs, and B in ${b.failed} of ${ended(b)}.`] : []),
    ...differing.filter(one => one.condition).map(one => `A and B differ in ${one.name}, so they took different tests.`),
    `A minus B in ${name}: ${shown(gap * factor, decimals, "+")}${points}${noiseText(a.score, b.score, gap)}`,
    ...differing.filter(one => one.tooShort).map(one => `These runs are too short to judge ${one.name}.`),
  ].join(" ");
}

function curveChart(pair) {
  const pointsOf = curve => curve.flatMap((y, i) => y === null ? [] : [{x: [100 * i / (curve.length - 1)], y: [y]}]);
  const lines = pair.map((cell, side) => ({name: side, points: pointsOf(cell.curve ?? [])}));
  const names = {xName: "share of the budget (%)", yName: `${data.curve?.name}, mean of the runs`};
  return chart({...names, lines, colourOf: side => COLOURS[side], isJoined: true, hasDots: false});
}

function pairOf(view) {
  const named = key => finished.find(cell => cell.key === key);
  return SIDES.map((side, index) => named(view.get(side)) ?? named(data.pair[index]) ?? finished[0]);
}

function pick(side, cell) {
  const [a, b] = pairOf(readView());
  changeView({a: a.key, b: b.key, [side]: cell.key, at: "compare"});
  goToPlace();
}

for (const side of finished.length ? SIDES : []) {
  const input = byId(`cell-${side}`), offers = byId(`offers-${side}`);
  const choose = cell => {
    input.value = "";
    offers.replaceChildren();
    pick(side, cell);
  };
  const found = () => finished.filter(matcher(input.value)).sort((a, b) => a.texts[0].length - b.texts[0].length);
  const offer = () => {
    const cells = found(), further = cells.length - MOST_OFFERED;
    const buttons = cells.slice(0, MOST_OFFERED).map(cell => element("button", {type: "button", onclick: () => choose(cell)}, cell.texts[0]));
    offers.replaceChildren(...buttons, further > 0 ? `and ${further} more` : cells.length ? "" : "No cell has that.");
  };
  input.addEventListener("input", offer);
  input.addEventListener("focus", offer);
  input.addEventListener("keydown", event => event.key === "Enter" && found().slice(0, 1).forEach(choose));
}

viewers.push(view => {
  if (!finished.length) return;
  const pair = pairOf(view);
  SIDES.forEach((side, index) => { byId(`name-${side}`).textContent = pair[index].texts[0]; });
  byId("difference").textContent = differenceText(...pair);
  byId("pair-scores").tBodies[0].replaceChildren(...data.metrics.map(metric => element("tr", {},
    element("td", {}, metric.name), ...pair.map(cell => element("td", {className: "n"}, scoreText(metric, cell))))));
  byId("pair-curves").replaceChildren(...curveChart(pair));
});
