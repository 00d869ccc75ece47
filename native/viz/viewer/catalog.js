// The page's data, and each graph's ops by name.

import { byId } from "./elements.js";

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent);

/** @type {Map<Picture, Catalog>} */
const catalogs = new Map();

/** @type {(picture: Picture) => OpNode[]} */
export function allNodes(picture) {
  return picture.nodes.flatMap((node) => [node, ...node.bodies.flatMap(allNodes)]);
}

/** The name itself, then those of whatever is around it. @type {(name: string) => string[]} */
export function enclosing(name) {
  const parts = name.split("/");
  return parts.map((_, dropped) => parts.slice(0, parts.length - dropped).join("/"));
}

/** @type {(state: { module: number, stage: Stage }) => Catalog} */
export function catalogOf({ module, stage }) {
  const { [stage]: drawn, report } = data.modules[module];
  const picture = /** @type {Picture} */ (drawn);
  const catalog =
    catalogs.get(picture) ?? newCatalog(picture, (stage === "optimized" && report?.ops) || []);
  catalogs.set(picture, catalog);
  return catalog;
}

/** @type {(picture: Picture, ops: OpReport[]) => Catalog} */
function newCatalog(picture, ops) {
  const nodes = new Map(allNodes(picture).map((node) => [node.name, node]));
  const reports = new Map(ops.map((op) => [op.name, op]));
  const times = new Map();
  for (const op of ops) {
    for (const name of enclosing(op.name)) times.set(name, (times.get(name) ?? 0) + op.time);
  }
  /** @type {(node: OpNode) => number} */
  const cost = (node) => (ops.length > 0 ? (reports.get(node.name)?.time ?? 0) : node.cost);
  const costliest = [...nodes.values()].reduce((a, b) => (cost(b) > cost(a) ? b : a)).name;
  return { picture, nodes, reports, times, costliest };
}

/** Ops whose name, members or source have every word. @type {(catalog: Catalog, query: string) => OpNode[]} */
export function search(catalog, query) {
  const words = query.toLowerCase().split(/\s+/);
  const found = [...catalog.nodes.values()].filter((node) => {
    const text = [node.name, node.lines[0], node.merged?.summary, ...node.sources]
      .join(" ")
      .toLowerCase();
    return words.every((word) => text.includes(word));
  });
  /** @type {(node: OpNode) => number} */
  const rank = (node) => (node.name === query ? 0 : node.name.endsWith(`/${query}`) ? 1 : 2);
  return found.sort((a, b) => rank(a) - rank(b));
}
