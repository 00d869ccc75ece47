// What is shown, and its form in the URL's fragment. A fragment may be stale or mistyped, so
// whatever does not fit takes its default.

import { catalogOf, data } from "./catalog.js";

/** A graph of more nodes opens on its costliest op. */
const MOST_NODES_SHOWN_WHOLE = 150;

/** @type {(fragment: string) => State} */
export function parseState(fragment) {
  const given = new URLSearchParams(fragment.replace(/^#/, ""));
  /** @type {(name: string, fallback: number, end: number) => number} */
  const count = (name, fallback, end) => {
    const text = given.get(name) ?? "";
    return /^\d+$/.test(text) && Number(text) < end ? Number(text) : fallback;
  };
  /** @type {(name: string, fallback: boolean) => boolean} */
  const flag = (name, fallback) => count(name, Number(fallback), 2) === 1;

  const { modules, opening } = data;
  const times = modules.map(({ report }) => report?.time ?? 0);
  const module = count(
    "module",
    times.indexOf(times.reduce((a, b) => Math.max(a, b))),
    modules.length,
  );
  const stages = /** @type {Stage[]} */ (["optimized", "written"]).filter(
    (s) => modules[module][s],
  );
  const stage = stages.find((s) => s === (given.get("stage") ?? opening.stage)) ?? stages[0];
  const { nodes, costliest } = catalogOf({ module, stage });
  const isLarge = nodes.size > MOST_NODES_SHOWN_WHOLE;
  const op = [given.get("op"), opening.op].find((name) => name === "" || nodes.has(name ?? ""));
  const tabs = /** @type {Tab[]} */ (data.profile ? ["ops", "timeline"] : []);
  const camera = (given.get("camera") ?? "").split(",").map(Number);
  return {
    module,
    stage,
    tab: tabs.find((tab) => tab === given.get("tab")) ?? "graph",
    op: op ?? (isLarge ? costliest : ""),
    width: count("width", opening.width ?? 3, Number.MAX_SAFE_INTEGER),
    metadata: flag("metadata", opening.metadata ?? true),
    merge: flag("merge", opening.merge ?? isLarge),
    heat: flag("heat", data.profile !== null),
    camera: camera.length === 3 && camera.every(Number.isFinite) && camera[2] > 0 ? camera : null,
  };
}

/** What is null or undefined is left to its default. @type {(state: Partial<State>) => string} */
export function fragmentOf(state) {
  const entries = Object.entries(state).filter(([, value]) => value != null);
  const text = entries.map(([name, value]) => [
    name,
    `${typeof value === "boolean" ? Number(value) : value}`,
  ]);
  return `#${new URLSearchParams(text)}`;
}
