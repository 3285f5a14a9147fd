// The bar that follows an export, and tells what became of each burst.

import { remove } from "./api.js";
import { byId, counted, make, setText } from "./dom.js";
import { onChange, refresh, state } from "./state.js";

const lines = byId("job-lines"), details = byId("job-details");
let drawn, failures = 0;

function summary({ running, cancelled, error, counts, total, current, words, folder }) {
  const done = counts.written + counts.skipped + counts.failed;
  if (running && cancelled) return "Cancelling…";
  if (running) return [`Exporting ${Math.min(done + 1, total)} of ${total}`, current, words].filter(Boolean).join(" · ");
  return [
    error ?? (cancelled && "Cancelled."),
    counts.written ? `${counted(counts.written, "file")} written to ${folder}.` : "Nothing was written.",
    counts.skipped && `${counts.skipped} skipped.`,
    counts.failed && `${counts.failed} failed.`,
  ].filter(Boolean).join(" ");
}

function line({ name, state: outcome, lines: notes }) {
  if (outcome == "failed") return make("li", { className: "error" }, `${name} was not written: ${notes[0]}`);
  const text = outcome == "skipped" ? `${name} exists, and was skipped.` : `${name} was written.`;
  const noted = notes.map(note => make("span", { className: "warning" }, ` ${note}`));
  return make("li", { className: "dim" }, text, ...noted);
}

function expand(isOpen) {
  lines.hidden = !isOpen;
  details.ariaExpanded = isOpen;
}

onChange(() => {
  const job = state.status?.export, failed = job?.counts.failed ?? 0;
  byId("job").hidden = !job;
  if (failed > failures || !job?.outcomes.length) expand(failed > 0);
  failures = failed;
  if (!job) return;
  setText(byId("job-text"), summary(job));
  setText(byId("job-end"), job.running ? "Cancel export" : "Dismiss");
  Object.assign(byId("job-progress"), { hidden: !job.running, value: job.share });
  details.hidden = !job.outcomes.length;
  const key = JSON.stringify(job.outcomes), failuresFirst = (a, b) => (b.state == "failed") - (a.state == "failed");
  if (key != drawn) lines.replaceChildren(...job.outcomes.toSorted(failuresFirst).map(line));
  drawn = key;
});

details.onclick = () => expand(lines.hidden);
byId("job-end").onclick = () => remove("export").then(refresh);
