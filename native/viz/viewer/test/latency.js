// Prints the slowest of a page's responses, from an action to the frame that shows it.

import { pathToFileURL } from "node:url";
import { launch } from "./chromium.js";

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
const enter = async (selector, text) => {
  await page.fill(selector, text);
  await page.press(selector, "Enter");
};
const actions = {
  opening: () => page.goto(pathToFileURL(process.argv[2]).href),
  "unmerging fusions": () => page.click("#merge"),
  "a search": () => enter("#search", "tanh"),
  "width 50": () => enter("#width", "50"),
  "the shared weight": () => enter("#search", "argument 0"),
  "the graph as written": () => page.click("#optimized"),
  "the whole graph": () => page.click("#whole"),
  "the whole optimised graph": () => page.click("#optimized"),
  "a zoom": () => page.click("#zoom-in"),
};
const times = [];
for (const [name, act] of Object.entries(actions)) {
  const start = performance.now();
  await act();
  await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
  times.push([Math.round(performance.now() - start), name]);
}
const [time, name] = times.sort((a, b) => b[0] - a[0])[0];
console.log(`${time} ms, for ${name}`);
await browser.close();
