// Connects the controls to the state, and shows the state.

import { Camera } from "./camera.js";
import { catalogOf, data } from "./catalog.js";
import { toDot } from "./dot.js";
import { byId, download, html } from "./elements.js";
import { amount, duration } from "./figures.js";
import { layOut } from "./layout.js";
import { attachSearch, opTable, showPanel } from "./panels.js";
import { fragmentOf, parseState } from "./state.js";
import { toSvg } from "./svg.js";
import { Timeline } from "./timeline.js";
import { chooseView, MOST_NODES } from "./view.js";

const TOGGLES = /** @type {const} */ (["merge", "metadata", "heat"]);

class Viewer {
  state = parseState(location.hash);
  isFrozen = false;
  /** @type {number | undefined} */
  pendingSave;
  camera = new Camera(
    (camera) => this.moved(camera),
    (event) => this.clicked(event),
  );
  timeline = new Timeline(data.profile?.timeline ?? [], (module, op) =>
    this.change(this.onOp(module, op)),
  );

  constructor() {
    for (const [index, { name, report }] of data.modules.entries()) {
      byId("module").append(
        html("option", { value: index }, report ? `${name} · ${duration(report.time)}` : name),
      );
    }
    this.attachControls();
    this.attachPanel();
    addEventListener("hashchange", () => this.show(parseState(location.hash)));
    this.show(this.state);
  }

  attachControls() {
    /** @type {(id: string, type: string, changes: (input: HTMLInputElement) => Partial<State>) => void} */
    const on = (id, type, changes) =>
      byId(id).addEventListener(type, () => this.change(changes(byId(id))));
    on("module", "change", ({ value }) => ({
      module: Number(value),
      op: undefined,
      merge: undefined,
    }));
    on("width", "change", ({ value }) => ({
      width: Number(value),
      op: this.state.op || catalogOf(this.state).costliest,
    }));
    on("whole", "click", () => ({ op: "", tab: "graph" }));
    on("optimized", "change", ({ checked }) => this.inStage(checked ? "optimized" : "written"));
    for (const toggle of TOGGLES) on(toggle, "change", ({ checked }) => ({ [toggle]: checked }));
    for (const button of byId("tabs").querySelectorAll("button")) {
      const tab = /** @type {Tab} */ (button.dataset.tab);
      button.disabled = tab !== "graph" && !data.profile;
      button.addEventListener("click", () => this.change({ tab, camera: this.state.camera }));
    }
    attachSearch(
      () => this.state,
      (op) => this.change({ op, tab: "graph" }),
    );

    const picture = () => chooseView(catalogOf(this.state), this.state).picture;
    const svgText = () => new XMLSerializer().serializeToString(toSvg(layOut(picture())));
    byId("save-svg").addEventListener("click", () =>
      download("graph.svg", "image/svg+xml", svgText()),
    );
    byId("save-dot").addEventListener("click", () =>
      download("graph.dot", "text/vnd.graphviz", toDot(picture())),
    );
    byId("ops").addEventListener("click", (event) => {
      const found = this.opUnder(event);
      if (!found || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.change(this.onOp(found.module, found.op));
    });
  }

  attachPanel() {
    /** @type {(event: MouseEvent) => boolean} */
    const describe = (event) => {
      const { module = 0, op } = this.opUnder(event) ?? {};
      const stage = this.state.tab === "graph" ? this.state.stage : "optimized";
      if (op) showPanel(catalogOf({ module, stage }), op, this.isFrozen);
      return Boolean(op);
    };
    const release = () => {
      this.isFrozen = false;
      showPanel(catalogOf(this.state), this.state.op, false);
    };
    for (const section of document.querySelectorAll("section")) {
      section.addEventListener("mousemove", (event) => this.isFrozen || describe(event));
      section.addEventListener("contextmenu", (event) => {
        const wasFrozen = this.isFrozen;
        this.isFrozen = !wasFrozen;
        const isOnOp = describe(event);
        if (isOnOp || wasFrozen) event.preventDefault();
        if (!isOnOp) release();
      });
    }
    addEventListener("keydown", (event) => event.key === "Escape" && release());
  }

  /** @type {(event: MouseEvent) => { module: number, op: string | undefined } | undefined} */
  opUnder(event) {
    if (this.state.tab === "timeline") return this.timeline.at(event);
    const marked = /** @type {HTMLElement | null} */ (
      /** @type {Element} */ (event.target).closest("[data-op]")
    );
    return marked
      ? { module: Number(marked.dataset.module ?? this.state.module), op: marked.dataset.op }
      : undefined;
  }

  /** @type {(module: number, op: string | undefined) => Partial<State>} */
  onOp(module, op) {
    return { module, op, stage: "optimized", tab: "graph" };
  }

  /** The primary op gives way to one from the same line. @type {(stage: Stage) => Partial<State>} */
  inStage(stage) {
    const source = catalogOf(this.state).nodes.get(this.state.op)?.sources[0];
    const others = [...catalogOf({ ...this.state, stage }).nodes.values()];
    const alike = others
      .filter((node) => source && node.sources.includes(source))
      .sort((a, b) => b.cost - a.cost);
    return { stage, op: this.state.op && alike[0]?.name };
  }

  /** @param {MouseEvent} event */
  clicked(event) {
    const op = this.opUnder(event)?.op;
    if (op && op !== this.state.op) this.change({ op });
  }

  /** Browsers limit how often the address may change. @param {number[]} camera */
  moved(camera) {
    this.state.camera = camera;
    clearTimeout(this.pendingSave);
    this.pendingSave = setTimeout(() => this.save("replaceState"), 150);
  }

  /** @param {Partial<State>} changes */
  change(changes) {
    this.show(parseState(fragmentOf({ ...this.state, camera: null, ...changes })));
    this.save("pushState");
  }

  /** A page inside a notebook has no address of its own. @param {"pushState" | "replaceState"} how */
  save(how) {
    if (location.protocol !== "about:") history[how](null, "", fragmentOf(this.state));
  }

  /** @param {State} state */
  show(state) {
    this.state = state;
    const [catalog, module] = [catalogOf(state), data.modules[state.module]];
    document.title = `${module.name} · Rexla`;
    byId("module").value = `${state.module}`;
    byId("width").value = `${state.width}`;
    byId("search").value = state.op;
    byId("whole").disabled = state.op === "";
    for (const toggle of TOGGLES) byId(toggle).checked = state[toggle];
    byId("heat").disabled = catalog.reports.size === 0;
    Object.assign(byId("optimized"), {
      checked: state.stage === "optimized",
      disabled: !(module.written && module.optimized),
    });
    for (const button of byId("tabs").querySelectorAll("button")) {
      button.setAttribute("aria-pressed", `${button.dataset.tab === state.tab}`);
    }
    for (const section of document.querySelectorAll("section"))
      section.hidden = section.id !== state.tab;
    if (!this.isFrozen) showPanel(catalog, state.op, false);
    const notices = [`${catalog.nodes.size} ops`, ...summaryOf(module), ...this.showTab(catalog)];
    byId("status").replaceChildren(...notices.map((notice) => html("span", {}, notice)));
  }

  /** Gives what the user should know of it. @type {(catalog: Catalog) => string[]} */
  showTab(catalog) {
    if (this.state.tab === "ops") {
      byId("ops").replaceChildren(opTable((module, op) => fragmentOf(this.onOp(module, op))));
      return [];
    }
    if (this.state.tab === "timeline") {
      this.timeline.draw();
      return data.profile?.isTimelineWhole
        ? []
        : ["The timeline is cut short; the totals are whole"];
    }
    const { picture, isCapped } = chooseView(catalog, this.state);
    this.camera.show(toSvg(layOut(picture)), this.state.camera);
    return isCapped
      ? [`Only the nearest ${MOST_NODES} are drawn: click or search to see others`]
      : [];
  }
}

/** @type {(module: Module) => string[]} */
function summaryOf({ report }) {
  if (!report || !data.profile) return [];
  return [
    `${report.runs} ${report.runs === 1 ? "run" : "runs"} in ${duration(report.time)}`,
    `Peak memory ${amount(report.peak_memory, "B")}`,
    `Host's peaks ${amount(data.profile.peakFlops, "FLOP/s")}, ${amount(data.profile.peakBandwidth, "B/s")}`,
  ];
}

if (data.modules.length > 0) new Viewer();
else byId("status").append("Nothing ran on Rexla while this profile was recorded.");
