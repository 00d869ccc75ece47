// The side panel, the op table and the search box.

import { catalogOf, data, enclosing, search } from "./catalog.js";
import { byId, html } from "./elements.js";
import { amount, duration, percent } from "./figures.js";

const MOST_ROWS = 500;
const MOST_MATCHES = 12;

/** @type {Record<string, (op: OpReport) => string>} */
const FIGURES = {
  Time: (op) => duration(op.time),
  Runs: (op) => `${op.runs}`,
  Average: (op) => duration(op.average_time),
  Work: (op) => amount(op.flops, "FLOP"),
  Traffic: (op) => amount(op.bytes, "B"),
  Speed: (op) => amount(op.flops_per_second, "FLOP/s"),
  Bandwidth: (op) => amount(op.bytes_per_second, "B/s"),
  "Compute use": (op) => percent(op.compute_utilization),
  "Memory use": (op) => percent(op.memory_utilization),
};

/** @type {(catalog: Catalog, name: string, isFrozen: boolean) => void} */
export function showPanel(catalog, name, isFrozen) {
  const node = catalog.nodes.get(name);
  /** @type {(lines: string[]) => HTMLElement[]} */
  const paragraphs = (lines) => lines.map((line) => html("p", {}, line));
  const parts = [];
  if (node) {
    const details = [...(node.merged ? [node.merged.summary] : []), ...node.lines.slice(1)];
    parts.push(html("h2", {}, name), ...paragraphs(details));
    if (node.sources.length > 0) parts.push(html("h3", {}, "Source"), ...paragraphs(node.sources));
    parts.push(...figureElements(catalog, name));
  }
  const hint = isFrozen
    ? "Frozen. Right-click again or press Escape to release."
    : "Hover over an op to see it here, right-click to freeze it, and click to centre on it.";
  byId("panel").replaceChildren(...parts, html("p", { class: "hint" }, hint));
  byId("panel").classList.toggle("frozen", isFrozen);
}

/** An op inside a fusion has no time of its own. @type {(catalog: Catalog, name: string) => HTMLElement[]} */
function figureElements({ nodes, reports, times }, name) {
  const timed = enclosing(name).find((outer) =>
    outer === name ? reports.has(name) : nodes.get(outer)?.merged,
  );
  const op = reports.get(timed ?? "");
  if (!op) return [];
  const rows = Object.entries(FIGURES).map(([label, show]) => [label, show(op)]);
  const withInner = times.get(op.name) ?? 0;
  if (withInner > op.time) rows.unshift(["Time with the ops inside", duration(withInner)]);
  const list = html(
    "dl",
    {},
    ...rows.flatMap(([label, value]) => [html("dt", {}, label), html("dd", {}, value)]),
  );
  return [html("h3", {}, op.name === name ? "Measured" : "Measured, for its fusion"), list];
}

/** The costliest ops of all modules. @type {(link: (module: number, op: string) => string) => HTMLElement} */
export function opTable(link) {
  const all = data.modules.flatMap(
    ({ report }, module) => report?.ops.map((op) => ({ module, op })) ?? [],
  );
  const total = all.reduce((sum, { op }) => sum + op.time, 0);
  const figures = ["Time", "Runs", "Average", "Speed", "Bandwidth"];
  const number = { class: "number" };
  const rows = all
    .sort((a, b) => b.op.time - a.op.time)
    .slice(0, MOST_ROWS)
    .map(({ module, op }) => {
      const place = [op.file?.split(/[/\\]/).at(-1), op.line]
        .filter((part) => part != null)
        .join(":");
      return html(
        "tr",
        { "data-module": module, "data-op": op.name },
        html("td", {}, html("a", { href: link(module, op.name) }, op.name)),
        html("td", number, percent(op.time / total)),
        ...figures.map((label) => html("td", number, FIGURES[label](op))),
        ...[op.summary, `${place} ${op.layer ?? ""}`, data.modules[module].name].map((text) =>
          html("td", {}, text),
        ),
      );
    });
  const head = [
    html("th", {}, "Op"),
    ...["Share", ...figures].map((label) => html("th", number, label)),
    ...["Does", "Source", "Module"].map((label) => html("th", {}, label)),
  ];
  const caption =
    all.length > MOST_ROWS
      ? [html("caption", {}, `The costliest ${MOST_ROWS} of ${all.length} ops`)]
      : [];
  return html(
    "table",
    {},
    ...caption,
    html("thead", {}, html("tr", {}, ...head)),
    html("tbody", {}, ...rows),
  );
}

/** @type {(current: () => State, choose: (op: string) => void) => void} */
export function attachSearch(current, choose) {
  const [input, list] = [byId("search"), byId("matches")];
  /** @type {OpNode[]} */
  let matches = [];
  let selected = 0;
  /** @param {boolean} isOpen */
  const show = (isOpen) => {
    const options = matches.map((node, index) => {
      const about = [node.merged?.summary ?? node.lines.at(-1), ...node.sources.slice(0, 1)].join(
        " · ",
      );
      const option = html(
        "div",
        { role: "option", "aria-selected": `${index === selected}` },
        node.name,
        html("span", {}, about),
      );
      option.addEventListener("pointerdown", () => pick(node));
      return option;
    });
    list.replaceChildren(...(options.length > 0 ? options : [html("div", {}, "No op matches")]));
    list.hidden = !isOpen;
    input.setAttribute("aria-expanded", `${isOpen}`);
  };
  /** @param {OpNode} node */
  const pick = (node) => {
    input.blur();
    choose(node.name);
  };
  const find = () => {
    [matches, selected] = [
      search(catalogOf(current()), input.value.trim()).slice(0, MOST_MATCHES),
      0,
    ];
    show(input.value.trim() !== "");
  };
  input.addEventListener("input", find);
  input.addEventListener("focus", find);
  input.addEventListener("blur", () => show(false));
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (event.key === "Escape") input.blur();
    if (event.key === "Enter" && !list.hidden && matches[selected]) pick(matches[selected]);
    if (step === undefined || matches.length === 0) return;
    event.preventDefault();
    selected = (selected + step) % matches.length;
    show(true);
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === input) return;
    event.preventDefault();
    input.focus();
    input.select();
  });
}
