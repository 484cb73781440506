// The list of jobs, and the form that runs or schedules one.

import { api } from "./api.js";
import { elementsOf, field, fill, graph, h, table, valuesOf } from "./elements.js";
import { scheduleFields } from "./schedules.js";

const withCode = (code) => code ? `?${new URLSearchParams({ code })}` : "";

// Code runs when it is loaded, so it is never taken from the address, which a link could set.
const chosenCode = () => sessionStorage.getItem("code") ?? "";

export async function jobList() {
  const list = h("div", { class: "card" });
  const code = field({ name: "code", label: "Project", help: "A folder, or a git URL with an optional @revision." });
  const load = async () => {
    const { jobs } = await api(`/api/jobs${withCode(code.control.value)}`);
    sessionStorage.setItem("code", code.control.value);
    fill(list, table(["Job", "Does"], jobs.map((job) =>
      [h("a", { href: `#/jobs/${encodeURIComponent(job.name)}` }, job.name), job.problem ?? job.description])));
  };
  code.control.value = chosenCode();
  await load().catch((error) => fill(list, h("pre", { class: "problem" }, error.message)));
  return [
    h("h1", {}, "Jobs"),
    list,
    h("form", { class: "card", onsubmit: (event) => { event.preventDefault(); load(); } },
      code.element, h("button", {}, "List its jobs")),
  ];
}

export async function jobForm({ name }) {
  const code = chosenCode() || undefined;
  const [{ jobs, options }, { clusters }] = await Promise.all([api(`/api/jobs${withCode(code)}`), api("/api/clusters")]);
  const job = jobs.find((known) => known.name === name);
  if (!job) throw new Error(`No job is called "${name}".`);
  const choices = clusters.map((cluster) => cluster.name);
  const inputs = field({ name: "inputs", kind: "list", default: job.inputs, help: "Files, folders, globs or URLs" });
  const parameters = job.parameters.map(field);
  const settings = [...options, { name: "timeout_seconds", kind: "number", help: "the run's time limit" }]
    .filter((option) => option.name !== "code")
    .map((option) => field(option.name === "cluster" ? { ...option, choices } : option));
  const common = settings.filter((setting) => ["output", "top", "cluster"].includes(setting.name));
  const trigger = scheduleFields();
  const bindings = new Map();
  const [bindingsBox, wiringBox] = [h("div"), h("div")];
  const problem = h("pre", { class: "problem", role: "alert" });

  const request = () => {
    const given = valuesOf([inputs, ...settings]);
    const chosen = Object.entries(valuesOf([...bindings.values()])).map((pair) => pair.join(":"));
    return { job: name, code, ...given, params: valuesOf(parameters), wiring: [...chosen, ...given.wiring ?? []] };
  };

  let latest = 0;
  const explain = async () => {
    const number = ++latest;
    try {
      const explained = await api("/api/explain", "POST", request());
      if (number !== latest) return;
      for (const { name, implementations } of explained.interfaces.filter((one) => !bindings.has(one.name))) {
        const label = name.split(".").at(-1).replace("+", " to add");
        bindings.set(name, field({ name, label, choices: implementations, default: "the job's own" }));
        bindingsBox.append(bindings.get(name).element);
      }
      fill(wiringBox, graph(explained.graph), explained.notes.map((note) => h("p", { class: "quiet" }, note)));
    } catch (error) {
      if (number === latest) fill(wiringBox, h("pre", { class: "quiet" }, error.message));
    }
  };

  const send = async (button, action) => {
    button.disabled = true;
    fill(problem);
    try {
      location.hash = await action();
    } catch (error) {
      fill(problem, error.message).scrollIntoView({ block: "nearest" });
      button.disabled = false;
      button.focus();
    }
  };
  const run = async () => `#/runs/${(await api("/api/runs", "POST", request())).id}`;
  const schedule = () => api("/api/schedules", "POST", { ...request(), ...valuesOf(trigger) }).then(() => "#/schedules");
  const runButton = h("button", { class: "main" }, "Run");
  const scheduleButton = h("button", {}, "Add the schedule");
  const submitting = (button, action) => (event) => { event.preventDefault(); send(button, action); };

  await explain();
  return [
    h("h1", {}, name),
    h("p", { class: "quiet" }, job.description, code && ` From ${code}.`),
    h("div", { class: "halves" },
      h("form", { class: "card", onchange: explain, onsubmit: submitting(runButton, run) },
        elementsOf([inputs, ...parameters]), bindingsBox, elementsOf(common),
        h("details", {}, h("summary", {}, "More options"), elementsOf(settings.filter((one) => !common.includes(one)))),
        problem, runButton),
      h("div", {},
        h("section", { class: "card" }, h("h2", {}, "Wiring"), wiringBox),
        h("details", { class: "card" }, h("summary", {}, "Run this on a schedule"),
          h("form", { onsubmit: submitting(scheduleButton, schedule) }, elementsOf(trigger), scheduleButton)))),
  ];
}
