"use strict";
// Users' names reach the page through textContent alone, so they stay text.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = id => document.getElementById(id);
const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
const ROWS_AT_FIRST = 200;

// ---- The view: filters, search, order and the compared pair. The address holds it, so that a link shares it.

function readView() {
  return new URLSearchParams(location.hash.slice(1));
}

function changeView(changes) {
  const view = readView();
  for (const [key, value] of Object.entries(changes)) {
    if (value === "") view.delete(key); else view.set(key, value);
  }
  history.replaceState(null, "", `#${view}`);
}

// ---- Sections, downloads and the small tables

for (const heading of document.querySelectorAll("h2[id]")) {
  const link = element("a", {href: `#${heading.id}`, textContent: heading.textContent});
  link.addEventListener("click", event => {
    event.preventDefault();  // which would replace the view in the address
    heading.scrollIntoView();
  });
  document.querySelector("nav").append(link);
}

for (const link of document.querySelectorAll("a[data-image]")) {
  link.href = link.closest("figure").querySelector("img").src;
}

for (const button of document.querySelectorAll("button[data-copy]")) {
  button.addEventListener("click", async () => {
    const encoded = button.parentNode.querySelector("a").href.split(",")[1];
    const text = new TextDecoder().decode(Uint8Array.from(atob(encoded), character => character.charCodeAt(0)));
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      button.textContent = "This browser forbids copying. Download the LaTeX instead.";
    }
  });
}

// Each value is a number, a text, or null. Missing values go last in both directions.
function ordered(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : a.localeCompare(b, "en", {numeric: true}));
}

function markOrder(headings, column, sign) {
  headings.forEach((heading, index) => {
    if (index === column) heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    else heading.removeAttribute("aria-sort");
  });
}

const nextSign = heading => heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;

for (const table of document.querySelectorAll(".sortable")) {
  const headings = [...table.tHead.rows[0].cells], body = table.tBodies[0];
  const value = ({dataset, textContent}) => {
    if (dataset.value === undefined) return textContent;
    return dataset.value === "" ? null : Number(dataset.value);
  };
  headings.forEach((heading, column) => heading.addEventListener("click", () => {
    const sign = nextSign(heading);
    markOrder(headings, column, sign);
    body.append(...[...body.rows].sort((a, b) => ordered(value(a.cells[column]), value(b.cells[column]), sign)));
  }));
}

// ---- The table of cells

const cellTable = byId("cells-table"), search = byId("search");
let showsAll = false, printing = false;

const cellHeadings = data.header.map((text, column) => {
  const heading = element("th", {className: column < data.labels ? "" : "n"});
  heading.append(element("button", {type: "button", textContent: text}));
  heading.addEventListener("click", () => changeCells({sort: `${nextSign(heading) > 0 ? "" : "-"}${column + 1}`}));
  cellTable.tHead.rows[0].append(heading);
  return heading;
});

const filters = data.factors.map((factor, index) => {
  const select = element("select"), label = element("label", {hidden: factor.levels.length < 2});
  select.append(new Option("any", ""), ...factor.levels.map((level, i) => new Option(level.name, String(i))));
  select.addEventListener("change", () => changeCells({[`f${index}`]: select.value}));
  label.append(`${factor.name} `, select);
  search.parentNode.before(label);
  return select;
});

// What a cell can be searched by: its levels, `factor=level`, the switches that are on, and its marks.
const levelWords = data.factors.map(factor => factor.levels.map((level, index) => {
  const words = [level.key, level.name, `${factor.key}=${level.key}`, `${factor.name}=${level.name}`];
  return (factor.switch && index ? [...words, factor.key, factor.name] : words).map(word => word.toLowerCase());
}));
const knownWords = new Set([...levelWords.flat(2), "best", "tied", "pareto", "baseline"]);

function wordsOf(cell) {
  const marks = cell.texts[1].toLowerCase().split(", "), name = cell.texts[0].toLowerCase();
  const levels = cell.code.flatMap((level, factor) => levelWords[factor][level]);
  return [...levels, ...marks, name.replace(/^baseline \(.*/s, "baseline")];
}

// A word that names a level must match it whole, so that mn does not find pmn. Any other may match a part.
function matcher(typed) {
  const text = typed.trim().toLowerCase();
  const isNamed = cell => cell.key.toLowerCase() === text || cell.texts[0].toLowerCase() === text;
  if (!knownWords.has(text) && data.cells.some(isNamed)) return isNamed;
  const words = knownWords.has(text) ? [text] : text.replace(/\s*=\s*/g, "=").split(/[\s,+]+/).filter(Boolean);
  return cell => {
    const own = words.length ? wordsOf(cell) : [];
    return words.every(word => knownWords.has(word) ? own.includes(word) : own.some(one => one.includes(word)));
  };
}

function cellRow(cell) {
  const row = element("tr", {className: cell.best ? "best" : "", title: cell.key});
  row.append(...cell.texts.map((text, i) => element("td", {textContent: text, className: i < data.labels ? "" : "n"})));
  return row;
}

function showCells() {
  const view = readView(), matches = matcher(search.value);
  const chosen = filters.flatMap((select, factor) => select.value ? [[factor, Number(select.value)]] : []);
  const cells = data.cells.filter(cell => chosen.every(([f, level]) => cell.code[f] === level) && matches(cell));
  const sort = Number(view.get("sort")), column = Math.abs(sort) - 1;
  if (column in data.header) {
    const value = cell => column < data.labels ? cell.texts[column] : cell.numbers[column - data.labels];
    cells.sort((a, b) => ordered(value(a), value(b), Math.sign(sort)));
  }
  markOrder(cellHeadings, column, sort);
  const rows = document.createDocumentFragment(), count = showsAll || printing ? cells.length : ROWS_AT_FIRST;
  cells.slice(0, count).forEach(cell => rows.append(cellRow(cell)));
  cellTable.tBodies[0].replaceChildren(rows);
  byId("shown").value = `${cells.length} of ${data.cells.length} cells`;
  Object.assign(byId("more"), {hidden: cells.length <= count, textContent: `Show all ${cells.length}`});
}

function changeCells(changes) {
  changeView(changes);
  showCells();
  if (cellTable.getBoundingClientRect().top < 0) byId("cells").scrollIntoView();
}

search.addEventListener("input", () => changeCells({search: search.value}));
byId("more").addEventListener("click", () => {
  showsAll = true;
  showCells();
});

// ---- Comparing two cells

const finished = data.cells.filter(cell => cell.score);
const pickers = {a: byId("cell-a"), b: byId("cell-b")};
for (const [key, picker] of Object.entries(pickers)) {
  finished.forEach((cell, index) => picker.append(new Option(cell.texts[0], String(index))));
  picker.addEventListener("change", () => {
    changeView({[key]: finished[picker.value].key});
    showPair();
  });
}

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

function signed(value) {
  const text = Math.abs(value * data.metric.factor).toFixed(data.metric.decimals);
  return `${value < 0 && Number(text) ? "-" : "+"}${text}`;
}

function differenceText(a, b) {
  if (a === b) return "Pick two different cells.";
  const gap = a.score.mean - b.score.mean, ofRuns = noiseOf(a.score, b.score), error = Math.sqrt(ofRuns[0]);
  const [variance, freedom] = withTuningLuck(...ofRuns, a.score, b.score);
  const span = data.metric.span ?? Infinity, half = critical(freedom) * Math.sqrt(variance);
  const count = a.score.runs === b.score.runs ? a.score.runs : `${a.score.runs} and ${b.score.runs}`;
  let noise = `, 95% interval [${signed(Math.max(-span, gap - half))}, ${signed(Math.min(span, gap + half))}], from ${count} seeds.`;
  if (Math.min(a.score.runs, b.score.runs) === 1) noise = ", from one seed. That gives no interval, and may be luck.";
  else if (error <= data.metric.rounding * (a.score.size + b.score.size)) noise = ". It is the same in every seed, so it has no interval.";
  const ended = cell => cell.failed + cell.score.runs;
  const failures = a.failed || b.failed ? `A fails in ${a.failed} of ${ended(a)} runs, and B in ${b.failed} of ${ended(b)}. ` : "";
  const short = data.factors.filter((factor, i) => factor.tooShort && a.code[i] !== b.code[i]);
  const warnings = short.map(factor => ` These runs are too short to judge ${factor.name}.`);
  return `${failures}A minus B in ${data.metric.name}: ${signed(gap)}${data.metric.points}${noise}${warnings.join("")}`;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function curveChart(pair) {
  const values = Object.values(pair).flatMap(cell => cell.curve ?? []).filter(value => value !== null);
  if (!values.length) return [];
  const low = Math.min(...values), high = Math.max(...values), left = 52, right = 345, top = 28, bottom = 190;
  const decimals = Math.min(6, Math.max(0, 2 - Math.floor(Math.log10(high - low || 1))));
  const x = share => left + share * (right - left);
  const y = value => high > low ? bottom - (value - low) / (high - low) * (bottom - top) : (top + bottom) / 2;
  const chart = shape("svg", {viewBox: "0 0 370 232", role: "img", "aria-label": "Learning curves of A and B"});
  chart.append(shape("text", {x: 0, y: 12}, `${data.curve.name}, mean of the seeds`));
  chart.append(shape("text", {x: x(0.5), y: 228, "text-anchor": "middle"}, "share of the budget"));
  for (const share of [0, 0.5, 1]) {
    const value = low + share * (high - low);
    chart.append(
      shape("line", {x1: left, x2: right, y1: y(value), y2: y(value)}),
      shape("text", {x: left - 6, y: y(value) + 4, "text-anchor": "end"}, value.toFixed(decimals)),
      shape("text", {x: x(share), y: 210, "text-anchor": "middle"}, `${100 * share}%`),
    );
  }
  for (const [key, {curve}] of Object.entries(pair)) {
    const points = (curve ?? []).flatMap((value, i) => value === null ? [] : [[x(i / (curve.length - 1)), y(value)]]);
    if (!points.length) continue;
    chart.append(shape("polyline", {class: key, points: points.join(" ")}));
    chart.append(shape("text", {class: key, x: right + (key === "a" ? 3 : 13), y: points.at(-1)[1] + 4}, key.toUpperCase()));
  }
  return [chart];
}

function showPair() {
  if (!finished.length) return;
  const a = finished[pickers.a.value], b = finished[pickers.b.value];
  byId("difference").textContent = differenceText(a, b);
  byId("pair-curves").replaceChildren(...curveChart({a, b}));
}

// ---- Opening, going back, and printing

function restoreView() {
  const view = readView();
  filters.forEach((select, index) => {
    select.value = view.get(`f${index}`) ?? "";
    select.selectedIndex = Math.max(0, select.selectedIndex);
  });
  search.value = view.get("search") ?? "";
  const baseline = finished.findIndex(cell => cell.code.every(level => !level));
  const defaults = {a: 0, b: baseline > 0 ? baseline : Math.min(1, finished.length - 1)};
  for (const [key, picker] of Object.entries(pickers)) {
    const named = finished.findIndex(cell => cell.key === view.get(key));
    picker.selectedIndex = named < 0 ? defaults[key] : named;
  }
  showCells();
  showPair();
}

function setPrinting(on) {
  if (on === printing) return;
  printing = on;
  for (const details of document.querySelectorAll("details")) {
    if (on) details.dataset.wasOpen = details.open;
    details.open = on || details.dataset.wasOpen === "true";
  }
  showCells();
}

document.addEventListener("submit", event => event.preventDefault());
addEventListener("pageshow", restoreView);
addEventListener("hashchange", restoreView);
addEventListener("beforeprint", () => setPrinting(true));
addEventListener("afterprint", () => setPrinting(false));
matchMedia("print").addEventListener("change", event => setPrinting(event.matches));
restoreView();
