// The schedules, with their next times.

import { api, poll } from "./api.js";
import { badge, elementsOf, field, h, refill, table, valuesOf } from "./elements.js";

export const scheduleFields = () => [
  { name: "name", required: true },
  { name: "cron", help: "As in 30 2 * * *. Inputs, parameters and options may use {date} and {yesterday}." },
  { name: "timezone", default: "UTC" },
  { name: "on_change", kind: "boolean", help: "In place of cron: run when the input has changed and settled." },
  { name: "after", help: "In place of cron: run when this other schedule has succeeded." },
  { name: "missed", choices: ["latest", "all", "skip"], default: "latest", help: "Which missed times to make up for." },
  { name: "retries", kind: "number", default: 0 },
].map(field);

const trigger = ({ cron, timezone = "UTC", after }) =>
  cron ? [h("code", {}, cron), h("div", { class: "quiet" }, timezone)] : after ? `after ${after}` : "when its input changes";

export async function scheduleList({ signal }) {
  const list = h("div", { class: "card" });
  const pathOf = (name) => `/api/schedules/${encodeURIComponent(name)}`;
  const change = (path, method, body) => api(path, method, body).then(refresh);

  const row = ({ name, definition, source, paused, next_times, waiting, last_run, problem }) => [
    h("a", { href: `#/runs?${new URLSearchParams({ schedule: name })}`, "data-key": `runs ${name}` }, name),
    definition.job,
    [trigger(definition), h("div", { class: "problem" }, problem)],
    paused ? badge("paused") : next_times.map((time) => h("div", {}, time.replace(/T(\d\d:\d\d):\d\d/, " $1 "))),
    last_run && h("a", { href: `#/runs/${last_run.id}`, "data-key": `last ${name}` }, badge(last_run.state)),
    waiting || "",
    h("div", { class: "row" },
      h("button", { "data-key": `pause ${name}`, onclick: () => change(`${pathOf(name)}/${paused ? "resume" : "pause"}`, "POST") },
        paused ? "Resume" : "Pause"),
      source === "api" && h("button", {
        "data-key": `delete ${name}`,
        onclick: () => confirm(`Delete the schedule ${name}?`) && change(pathOf(name), "DELETE"),
      }, "Delete")),
  ];

  let names = [];
  async function refresh() {
    const { schedules } = await api("/api/schedules");
    names = schedules.map((schedule) => schedule.name);
    refill(list, schedules.length
      ? table(["Schedule", "Job", "Fires", "Next times", "Last run", "Waiting", "Actions"], schedules.map(row))
      : "No schedules yet. Add one from a job's form, or in conf/schedules.toml.");
  }
  await poll(signal, 2000, refresh);

  const days = [{ name: "schedule", choices: names }, { name: "start", kind: "date" }, { name: "end", kind: "date" }]
    .map((one) => field({ ...one, required: true }));
  const backfill = (event) => {
    event.preventDefault();
    const { schedule, ...range } = valuesOf(days);
    change(`${pathOf(schedule)}/backfill`, "POST", range);
  };
  return [
    h("h1", {}, "Schedules"),
    list,
    names.length > 0 && h("details", { class: "card" }, h("summary", {}, "Backfill past days"),
      h("form", { onsubmit: backfill }, h("div", { class: "row" }, elementsOf(days)), h("button", {}, "Backfill"))),
  ];
}
