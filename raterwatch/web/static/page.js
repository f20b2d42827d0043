// Draws the tables and charts whose data a page carries. Data only ever becomes text nodes.
"use strict";
const FIRST_ROWS = 16, MORE_ROWS = 200, PRINT_WIDTH = 680, REFRESH_MS = 4000;
const views = new Map(); // what the reader chose in each figure, kept across refreshes
const order = new Intl.Collator("en", {numeric: true}).compare;

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function shown(value, kind) {
  if (value === null) return kind === "text" ? "" : "–";
  if (kind === "real") return value.toFixed(2).replace(/^-(0\.00)$/, "$1");
  if (kind === "whole") return value.toLocaleString("en");
  return value === true ? "yes" : value === false ? "no" : value;
}

// A spreadsheet would run text that starts like a formula.
function csvCell(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${value.replace(/^[=+\-@\t\r]/, "'$&").replaceAll('"', '""')}"`;
}

function drawTable(figure, {title, headings, kinds, columns, links}, view) {
  const all = columns[0].map((_, row) => row);
  const head = element("tr"), body = element("tbody"), count = element("span");
  const more = element("button", {onclick: () => update({most: (view.most ?? FIRST_ROWS) + MORE_ROWS})}, "Show more");
  const find = element("input", {type: "search", placeholder: "Filter", ariaLabel: `Filter ${title}`, value: view.find ?? "",
    hidden: all.length <= FIRST_ROWS, oninput: () => update({find: find.value})});
  let rows;

  function update(change) {
    Object.assign(view, change);
    const wanted = (view.find ?? "").toLowerCase(), texts = columns.filter((_, i) => kinds[i] === "text");
    rows = all.filter(row => !wanted || texts.some(column => String(column[row] ?? "").toLowerCase().includes(wanted)));
    if (view.by !== undefined) {
      const key = columns[view.by], compare = kinds[view.by] === "text" ? order : (a, b) => a - b;
      rows.sort((a, b) => (key[a] === null) - (key[b] === null) || view.way * compare(key[a], key[b]));
    }
    head.replaceChildren(...headings.map((heading, i) => element("th",
      {className: kinds[i], ariaSort: view.by !== i ? "none" : view.way > 0 ? "ascending" : "descending",
        onclick: () => update({by: i, way: view.by === i ? -view.way : 1})}, element("button", {}, heading))));
    const visible = rows.slice(0, view.most ?? FIRST_ROWS);
    body.replaceChildren(...visible.map(row => element("tr", {}, ...columns.map((column, i) => {
      const words = shown(column[row], kinds[i]);
      return element("td", {className: `${kinds[i]} ${words.length > 24 ? "long" : "short"}`},
        i === 0 && links?.[row] ? element("a", {href: links[row]}, words) : words);
    }))));
    more.hidden = visible.length === rows.length;
    count.textContent = more.hidden ? "" : `${visible.length} of ${rows.length.toLocaleString("en")} rows`;
  }

  function save() {
    const lines = [headings, ...rows.map(row => columns.map(column => column[row]))].map(line => line.map(csvCell).join(","));
    const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], {type: "text/csv"}));
    element("a", {href, download: `${title.toLowerCase().replace(/\W+/g, "-")}.csv`}).click();
  }

  update({});
  figure.append(element("div", {className: "scroll"}, element("table", {}, element("thead", {}, head), body)),
    element("div", {className: "tools"}, count, more, find, element("button", {onclick: save}, "Save as CSV")));
}

function drawChart(figure, {traces, layout, label, names, choices}, view) {
  const plot = element("div", {className: "plot"});
  const axis = own => ({automargin: true, gridcolor: "#e8ebef", zeroline: false, ...own});
  function update() {
    const chosen = choices?.[Math.max(0, names.indexOf(view.name))] ?? [];
    Plotly.react(plot, traces.map((trace, i) => ({...trace, ...chosen[i]})), structuredClone({
      height: 340, margin: {l: 50, r: 12, t: 28, b: 40}, font: {family: "system-ui, sans-serif", size: 12},
      legend: {orientation: "h", x: 0, y: 1, yanchor: "bottom"}, dragmode: false,
      ...layout, xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis),
    }), {displayModeBar: false, responsive: true});
  }
  if (choices) {
    const select = element("select", {onchange: () => { view.name = select.value; update(); }},
      ...names.map(name => new Option(name, name, false, name === view.name)));
    figure.append(element("label", {className: "tools"}, label, select));
  }
  figure.append(plot);
  update();
}

function draw() {
  for (const figure of document.querySelectorAll("figure")) {
    const title = figure.querySelector("h3").textContent;
    if (!views.has(title)) views.set(title, {});
    const data = JSON.parse(figure.querySelector("script").textContent);
    (figure.className === "table" ? drawTable : drawChart)(figure, data, views.get(title));
  }
}

const plots = () => document.querySelectorAll(".plot");
addEventListener("beforeprint", () => plots().forEach(plot => Plotly.relayout(plot, {width: PRINT_WIDTH})));
addEventListener("afterprint", () => plots().forEach(plot => Plotly.relayout(plot, {width: null, autosize: true})));

async function refresh(last) {
  const stale = document.getElementById("stale");
  try {
    const answer = await fetch(location.href.replace(/\/\/[^/]*@/, "//"), {signal: AbortSignal.timeout(30000)});
    if (!answer.ok) throw new Error(answer.statusText);
    const main = new DOMParser().parseFromString(await answer.text(), "text/html").querySelector("main");
    stale.hidden = true;
    if (main.innerHTML !== last && !document.activeElement.matches("input, select")) {
      last = main.innerHTML;
      const scrolled = scrollY;
      plots().forEach(plot => Plotly.purge(plot));
      document.querySelector("main").replaceWith(main);
      draw();
      scrollTo(0, scrolled);
    }
  } catch {
    Object.assign(stale, {hidden: false, textContent: "The monitor is not answering. What you see may be out of date."});
  }
  setTimeout(refresh, REFRESH_MS, last);
}

if ("live" in document.currentScript.dataset) setTimeout(refresh, REFRESH_MS, document.querySelector("main").innerHTML);
draw();
