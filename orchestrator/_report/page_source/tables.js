// Sorting a table, and taking it away as it is shown.

const shownRows = {};  // by table: the indices of its rows and how they were chosen, unless it is whole

// Each value is a number, a text, or null. Missing values go last in both directions.
function ordered(a, b, sign) {
  if (a === null || b === null) return (a === null) - (b === null);
  return sign * (typeof a === "number" ? a - b : a.localeCompare(b, "en", {numeric: true}));
}

// Returns a function that sorts items as the view says, marks the heading, and returns a sentence on that.
function sorter(headings, key) {
  headings.forEach((heading, column) => {
    const sort = () => changeView({[key]: `${heading.getAttribute("aria-sort") === "ascending" ? "-" : ""}${column + 1}`});
    heading.tabIndex = 0;
    heading.addEventListener("click", sort);
    heading.addEventListener("keydown", event => event.key === "Enter" && sort());
  });
  return (view, items, valueOf) => {
    const chosen = Number(view.get(key)), column = Math.abs(chosen) - 1, way = chosen > 0 ? "ascending" : "descending";
    headings.forEach(heading => heading.removeAttribute("aria-sort"));
    if (!headings[column]) return "";
    headings[column].setAttribute("aria-sort", way);
    items.sort((a, b) => ordered(valueOf(a, column), valueOf(b, column), Math.sign(chosen)));
    return `Sorted by ${headings[column].textContent}, ${way}.`;
  };
}

function noteView(name, rows, description) {
  shownRows[name] = description ? {rows, description} : null;
  byId(`${name}-view`).textContent = description;
}

for (const table of document.querySelectorAll("table[data-sorts]")) {
  const name = table.dataset.sorts, body = table.tBodies[0], rows = [...body.rows];
  const sort = sorter([...table.tHead.rows[0].cells], `sort-${name}`);
  const valueOf = (index, column) => {
    const {dataset, textContent} = rows[index].cells[column];
    if (dataset.value === undefined) return textContent;
    return dataset.value === "" ? null : Number(dataset.value);
  };
  viewers.push(view => {
    const order = [...rows.keys()], description = sort(view, order, valueOf);
    if (description !== (shownRows[name]?.description ?? "")) body.append(...order.map(index => rows[index]));
    noteView(name, order, description);
  });
}

const escapers = {
  tex: text => [...text].map(character => data.latex[character] ?? "?").join(""),
  md: text => text.replace(/[\\`*_[\]<>|&~$#]/g, "\\$&"),
  csv: text => `"${text.replaceAll('"', '""')}"`,
};

// As Document.text does in Python. CSV has no caption, so there a further column describes the view.
function fileText(name, ending) {
  const {start, blocks, end, rows_at_once: step, joint} = data.documents[name][ending], view = shownRows[name];
  const note = view ? escapers[ending](view.description) : "", order = view?.rows ?? [...(blocks[0]?.rows.keys() ?? [])];
  const line = (text, last) => note && ending === "csv" ? `${text.slice(0, -2)},${last}\r\n` : text;
  const pieces = [];
  for (let first = 0; first < Math.max(1, order.length); first += step) {
    for (const {head, rows, foot} of blocks) {
      pieces.push(line(head, "view") + order.slice(first, first + step).map(row => line(rows[row], note)).join("") + foot);
    }
  }
  const described = text => text.split(data.viewMark).join(note && ` ${note}`);
  return described(start) + pieces.join(joint) + described(end);
}

for (const link of document.querySelectorAll("a[data-table]")) {
  link.addEventListener("click", () => {
    const {table, ending} = link.dataset;
    link.download = `${table}${shownRows[table] ? "-view" : ""}.${ending}`;
    link.href = URL.createObjectURL(new Blob([fileText(table, ending)], {type: "application/octet-stream"}));
  });
}

for (const link of document.querySelectorAll("a[data-image]")) {
  link.href = link.closest("figure").querySelector("img").src;
}

for (const button of document.querySelectorAll("button[data-copy]")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(fileText(button.dataset.copy, "tex"));
      button.textContent = "Copied";
    } catch {
      button.textContent = "This browser forbids copying. Download it instead.";
    }
    setTimeout(() => { button.textContent = label; }, 2500);
  });
}
