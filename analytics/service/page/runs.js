// The list of runs, and one run with its cause, result, wiring and log.

import { api, poll } from "./api.js";
import { asText, badge, fill, graph, h, refill, table } from "./elements.js";
import { resultCard } from "./result.js";

const PAGE_RUNS = 50;

const hasEnded = (run) => !["queued", "running"].includes(run.state);
const moment = (seconds) => new Date(seconds * 1000).toLocaleString();
const duration = (run) => run.started_at && `${Math.max(0, (run.ended_at ?? Date.now() / 1000) - run.started_at).toFixed(1)} s`;

function status(run) {
  const tasks = `${run.tasks_done} of ${run.tasks_total} tasks`;
  const known = run.tasks_total > 0 && { value: run.tasks_done, max: run.tasks_total };
  return h("span", { class: "row" }, badge(run.state),
    run.state === "running" && [h("progress", { ...known, "aria-label": "Progress" }), known && h("small", {}, tasks)]);
}

export async function runList({ query, signal }) {
  const offset = Number(query.get("offset") ?? 0);
  const at = (other) => new URLSearchParams({ ...Object.fromEntries(query), offset: Math.max(0, other) });
  const link = (label, other) => h("a", { href: `#/runs?${at(other)}`, "data-key": label }, label);
  const list = h("div", { class: "card" });
  await poll(signal, 1000, async () => {
    const { runs, next_offset } = await api(`/api/runs?${at(offset)}&limit=${PAGE_RUNS}`);
    const rows = runs.map((run) => [
      h("a", { href: `#/runs/${run.id}`, "data-key": run.id }, h("code", {}, run.id)),
      run.job, status(run), run.schedule ?? run.origin, moment(run.created_at), duration(run), run.rows?.toLocaleString(),
    ]);
    refill(list,
      runs.length
        ? table(["Run", "Job", "State", "By", "Submitted", "Took", "Rows"], rows, [0, 0, 0, 0, 0, true, true])
        : "No runs yet. Choose a job to start one.",
      h("div", { class: "row" }, offset > 0 && link("Newer", offset - PAGE_RUNS), next_offset && link("Older", next_offset)));
  });
  return [h("h1", {}, query.has("schedule") ? `Runs of ${query.get("schedule")}` : "Runs"), list];
}

function facts(run) {
  const pairs = (values) => Object.entries(values).map(([name, value]) => `${name} = ${asText(value)}`).join("\n");
  const listed = {
    Submitted: `${moment(run.created_at)}, by ${run.schedule ?? run.origin}`,
    Inputs: [run.request.inputs].flat().map(asText).join("\n"),
    Parameters: pairs(run.request.params),
    Options: pairs(run.request.options),
    Revision: run.revision,
    Summary: run.summary,
    Counters: pairs(run.counters),
  };
  return Object.entries(listed).map(([name, text]) => text ? [h("dt", {}, name), h("dd", {}, text)] : null);
}

export async function runDetails({ name, signal }) {
  const path = `/api/runs/${encodeURIComponent(name)}`;
  const [heading, cause] = [h("div", { class: "row" }), h("pre", { class: "problem", role: "alert" })];
  const [about, result, wiring] = [h("dl", { class: "card" }), h("div"), h("div")];
  const log = h("pre", { class: "log", tabindex: 0, role: "region", "aria-label": "Log" });
  let run, logOffset = 0, reading = Promise.resolve();

  const readLog = () => reading = reading.catch(() => {}).then(async () => {
    const page = await api(`${path}/log?offset=${logOffset}`);
    log.append(page.text);
    logOffset = page.next_offset;
    more.hidden = logOffset >= page.size_bytes;
  });
  const more = h("button", { onclick: readLog, hidden: true }, "More of the log");
  const again = async () => { location.hash = `#/runs/${(await api(`${path}/again`, "POST")).id}`; };
  const showGraph = async () => {
    const { job, inputs, params, options } = run.request;
    const explained = await api("/api/explain", "POST", { job, inputs, params, ...options });
    fill(wiring, graph(explained.graph), h("p", {}, h("code", {}, run.wiring)));
  };

  await poll(signal, 400, async () => {
    run = await api(path);
    refill(heading, h("h1", {}, run.job, " ", h("small", {}, h("code", {}, run.id))), status(run), hasEnded(run)
      ? h("button", { onclick: again, "data-key": "action" }, "Run again")
      : h("button", { onclick: () => api(`${path}/cancel`, "POST"), "data-key": "action" }, "Cancel"));
    refill(cause, run.state === "failed" && run.error);
    refill(about, facts(run));
    if (more.hidden) await readLog();
    if (run.state === "succeeded") {
      fill(result, await resultCard(path).catch((error) => h("p", { class: "card" }, error.message)));
    }
    return hasEnded(run);
  });
  return [
    heading, cause, about, result,
    h("details", { class: "card", ontoggle: (event) => event.target.open && showGraph() },
      h("summary", {}, "Wiring"), wiring),
    h("section", { class: "card" }, h("h2", {}, "Log"), log, more),
  ];
}
