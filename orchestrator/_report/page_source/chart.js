// A small chart. A line is {name, points}, and a point {x, y, title, hollow}, where x and y are [mean, low, high].

const COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000", "#882255", "#999933", "#332288"];
const AREA = {left: 54, right: 326, top: 24, bottom: 196};

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function axis(ranges, from, to, mayBeLogarithmic) {
  const means = new Set(ranges.map(([mean]) => mean)), values = ranges.flat();
  const low = values.reduce((a, b) => Math.min(a, b)), high = values.reduce((a, b) => Math.max(a, b));
  const isLog = mayBeLogarithmic && means.size > 2 && low > 0 && high / low >= data.logFrom, scaled = isLog ? Math.log : Number;
  const share = value => high > low ? 0.04 + 0.92 * (scaled(value) - scaled(low)) / (scaled(high) - scaled(low)) : 0.5;
  let ticks = [low];
  if (isLog) {
    const first = Math.floor(Math.log10(low)), count = Math.ceil(Math.log10(high)) - first + 1;
    const powers = Array.from({length: count}, (_, i) => 10 ** (first + i)).filter((_, i) => i % Math.ceil(count / 6) === 0);
    ticks = count > 4 ? powers : powers.flatMap(power => [power, 3 * power]);
  } else if (high > low) {
    const power = 10 ** Math.floor(Math.log10((high - low) / 4)), step = [1, 2, 5, 10].find(n => n * power * 5 >= high - low) * power;
    ticks = Array.from({length: 7}, (_, i) => (Math.ceil(low / step) + i) * step);
  }
  ticks = ticks.map(tick => Number(tick.toPrecision(12))).filter(tick => high === low || (low <= tick && tick <= high));
  return {place: value => from + share(value) * (to - from), ticks};
}

function marksOf({x, y, title, hollow}, xs, ys) {
  const [cx, cy] = [xs.place(x[0]), ys.place(y[0])], dot = shape("circle", {cx, cy, r: 3.5, class: hollow ? "hollow" : ""});
  dot.append(shape("title", {}, title));
  return [
    ...(y.length > 1 ? [shape("line", {x1: cx, x2: cx, y1: ys.place(y[1]), y2: ys.place(y[2])})] : []),
    ...(x.length > 1 ? [shape("line", {y1: cy, y2: cy, x1: xs.place(x[1]), x2: xs.place(x[2])})] : []),
    dot,
  ];
}

function chart({title = "", xName, yName, lines, colourOf, isJoined, hasDots = true}) {
  const points = lines.flatMap(line => line.points), {left, right, top, bottom} = AREA;
  if (!points.length) return [];
  const xs = axis(points.map(point => point.x), left, right, true), ys = axis(points.map(point => point.y), bottom, top);
  const drawing = shape("svg", {viewBox: "0 0 340 216", role: "img", "aria-label": `${yName} against ${xName}`},
    ...ys.ticks.flatMap(tick => [
      shape("line", {class: "grid", x1: left, x2: right, y1: ys.place(tick), y2: ys.place(tick)}),
      shape("text", {x: left - 6, y: ys.place(tick) + 4, "text-anchor": "end"}, tick),
    ]),
    ...xs.ticks.map(tick => shape("text", {x: xs.place(tick), y: bottom + 16, "text-anchor": "middle"}, tick)),
    ...lines.map(({name, points: own}) => shape("g", {color: colourOf(name)},
      ...(isJoined ? [shape("polyline", {points: own.map(({x, y}) => [xs.place(x[0]), ys.place(y[0])]).join(" ")})] : []),
      ...(hasDots ? own.flatMap(point => marksOf(point, xs, ys)) : []))));
  const heading = element("div", {}, element("b", {}, title), title ? ": " : "", yName);
  return [element("div", {className: "chart"}, heading, drawing, element("div", {className: "x-name"}, xName))];
}

function legend(names, colourOf) {
  return element("p", {className: "legend"}, ...names.map(name => {
    const key = element("span", {}, "● ");
    key.style.color = colourOf(name);
    return element("span", {}, key, name);
  }));
}
