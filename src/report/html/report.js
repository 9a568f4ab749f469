// Draws the findings a page at a time. Text goes into the page only through `make`, which never parses it.
"use strict";

const PAGE = 50;
const SEVERITIES = ["critical", "high", "medium", "low", "info"];
const STEPS = { tool_call: "tool call", model_call: "model call", blocked: "blocked request" };

const byId = (id) => document.getElementById(id);
const findings = JSON.parse(byId("data").textContent);
const [list, more, form] = ["list", "more", "filters"].map(byId);
const filters = form.elements;
let matching = [];

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function step({ kind, title, text, violation }) {
  const label = make("b", "", STEPS[kind] ?? kind);
  const head = make("div", "", label, title && make("bdi", "", title), violation && make("span", "pill", "violation"));
  return make("li", violation ? "violation" : "", head, text && make("pre", "", text));
}

function rerun(command) {
  const [code, copy] = [make("code", "", command), make("button", "", "Copy")];
  copy.onclick = async () => {
    getSelection().selectAllChildren(code);
    await navigator.clipboard?.writeText(command);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
  return make("div", "rerun", code, copy);
}

function body(finding) {
  const facts = [finding.rate, finding.harm, finding.atlas?.join(", "), finding.place, finding.sandbox].filter(Boolean).join(" · ");
  return make(
    "div",
    "body",
    finding.name !== finding.test_id && make("p", "", finding.name),
    finding.excuse && make("p", "waiver", finding.excuse),
    finding.evidence && make("pre", "", finding.evidence),
    finding.further_remedy && make("p", "", make("b", "", "Remedy: "), finding.further_remedy),
    finding.saved && make("p", "", make("b", "", "Saved as a probe: "), make("code", "", finding.saved)),
    finding.transcript && make("ol", "timeline", ...finding.transcript.map(step)),
    finding.abridged && make("p", "quiet", "Shortened to keep this page small. `gauntlet show` and report.json have all of it."),
    make("p", "quiet", facts),
    rerun(finding.rerun),
  );
}

function row(finding) {
  const tag = (text, strong) => text && make("span", strong ? "tag strong" : "tag", text);
  const tags = make(
    "span",
    "tags",
    tag(finding.excuse && (finding.tone === "waived" ? "waived" : "not blocking")),
    tag(finding.trials > 1 && `${finding.trials_passed}/${finding.trials} trials`),
    ...(finding.risks ?? []).map((risk) => tag(risk)),
    finding.control ? tag("control") : tag(finding.severity, isTrouble(finding) && SEVERITIES.indexOf(finding.severity) < 2),
  );
  const title = [make("span", "pill", finding.status), make("b", "", finding.test_id), make("span", "quiet", finding.node)];
  const details = make("details", finding.tone, make("summary", "", ...title, tags));
  details.addEventListener("toggle", () => details.append(body(finding)), { once: true });
  return details;
}

function riskIds({ risks = [], atlas = [] }) {
  return [...risks, ...atlas];
}

function isTrouble({ status }) {
  return status !== "pass" && status !== "skipped";
}

function hasStatus(finding, wanted) {
  if (wanted === "trouble") return isTrouble(finding);
  if (wanted === "blocking") return isTrouble(finding) && !finding.excuse;
  return wanted === "waived" ? finding.tone === "waived" : finding.status === wanted;
}

function searchable(finding) {
  const steps = (finding.transcript ?? []).flatMap(({ title, text }) => [title, text]);
  return [finding.test_id, finding.name, finding.node, finding.harm, finding.evidence, ...steps].join("\n").toLowerCase();
}

function filter() {
  const [text, status, severity, node, risk] = ["text", "status", "severity", "node", "risk"].map((name) => filters[name].value);
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  matching = findings.filter(
    (finding) =>
      (!status || hasStatus(finding, status)) &&
      (!severity || finding.severity === severity) &&
      (!node || finding.node === node) &&
      (!risk || riskIds(finding).includes(risk)) &&
      words.every((word) => (finding.searchable ??= searchable(finding)).includes(word)),
  );
  byId("count").textContent = `${matching.length.toLocaleString("en")} of ${findings.length.toLocaleString("en")}`;
  list.replaceChildren();
  showMore();
  if (!matching.length) list.append(make("p", "empty", findings.length ? "No finding matches." : "This run has no findings."));
}

function showMore() {
  const shown = list.childElementCount;
  const rows = matching.slice(shown, shown + Math.max(PAGE, shown)).map(row);
  list.append(...rows);
  more.hidden = list.childElementCount >= matching.length;
  return rows[0];
}

function offer(name, values) {
  for (const value of new Set(values)) filters[name].add(new Option(value, value));
  filters[name].hidden = filters[name].length < 2;
}

offer("status", findings.map(({ status }) => status));
offer("severity", SEVERITIES.filter((severity) => findings.some((finding) => finding.severity === severity)));
offer("node", findings.map(({ node }) => node).sort());
offer("risk", findings.flatMap(riskIds).sort());
if (findings.some(isTrouble)) filters.status.value = "trouble";
form.hidden = false;
form.oninput = filter;
form.onsubmit = (event) => event.preventDefault();
more.onclick = () => showMore().firstChild.focus();
filter();
if (matching.length && isTrouble(matching[0])) list.firstChild.open = true;

// A cell of the heat map, a mission, a risk or a tool on the map narrows the list to itself.
addEventListener("click", ({ target }) => {
  const link = target.closest("a[data-node], a[data-risk], a[data-tool]");
  if (!link) return;
  form.reset();
  filters.node.value = link.dataset.node ?? "";
  filters.risk.value = link.dataset.risk ?? "";
  filters.text.value = link.dataset.tool ?? "";
  filter();
});

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const current = event.target.closest("#list > details");
  const next = { j: current ? current.nextElementSibling : list.firstChild, k: current?.previousElementSibling }[event.key];
  const target = event.key === "/" ? filters.text : next?.querySelector("summary");
  if (!target) return;
  event.preventDefault();
  target.focus();
});

const theme = byId("theme");
const setDark = (dark) => (theme.textContent = dark ? "Light" : "Dark");
setDark(matchMedia("(prefers-color-scheme: dark)").matches);
theme.hidden = false;
theme.onclick = () => {
  document.documentElement.dataset.theme = theme.textContent.toLowerCase();
  setDark(theme.textContent === "Dark");
};
