const $ = (id) => document.getElementById(id);

// For each kind of input: the label of the text, and the label and field of a second one.
const INPUTS = {
  text: { label: "Text" },
  texts: { label: "Texts, one on each line" },
  pair: { label: "First text", second: "Second text", field: "pair" },
  question: { label: "Text", second: "Question", field: "question" },
};

let info;
let latest = 0; // the number of the last request, whose answer alone is shown

const chosen = () => info.tasks[$("task").selectedIndex];

function say(message, isError = false) {
  $("status").textContent = message;
  $("status").className = isError ? "error" : "";
}

async function call(path, body) {
  const headers = { "Content-Type": "application/json" };
  if ($("token").value) headers.Authorization = `Bearer ${$("token").value.trim()}`;
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  $("unlock").hidden = response.status !== 401;
  if (response.status === 401) throw new Error($("token").value ? "That is not the token." : "");
  const answer = await response.json().catch(() => ({ detail: `The server answered ${response.status}.` }));
  if (!response.ok) throw new Error(answer.detail);
  return answer;
}

// Shows an action's error, in place of leaving it in the console.
const reporting = (action) => async (event) => {
  event?.preventDefault();
  try {
    await action(event);
  } catch (error) {
    say(error.message, true);
  }
};

async function start() {
  info = await call("info");
  $("task").replaceChildren(...info.tasks.map(({ model, task }) => new Option(`${model}: ${task}`)));
  $("ask").hidden = false;
  say("");
  showInputs();
}

function showInputs() {
  const input = INPUTS[chosen().input];
  $("text-label").textContent = input.label;
  $("second-label").textContent = input.second ?? "";
  $("second-part").hidden = !input.second;
  $("second").required = Boolean(input.second);
}

function documents() {
  const text = $("text").value;
  const kind = chosen().input;
  if (kind === "texts") return text.split("\n").filter((line) => line.trim());
  if (kind !== "text") return [{ text, [INPUTS[kind].field]: $("second").value }];
  return [/^1\t([^\t\n]*\t){8}/m.test(text) ? { conllu: text } : { text }];
}

function checkSize(bytes) {
  if (bytes > info.max_bytes) throw new Error(`The limit is ${info.max_bytes.toLocaleString("en")} bytes. Send the text in parts.`);
}

async function annotate() {
  const { model, task } = chosen();
  const body = JSON.stringify({ model, task, documents: documents(), also: ["conllu", "html"] });
  const number = ++latest;
  $("result").hidden = true;
  checkSize(new Blob([body]).size);
  say("Annotating…");
  const answer = await call("annotate", body);
  if (number !== latest) return;

  $("drawn").innerHTML = answer.html; // the server has escaped the text in it
  for (const sample of $("drawn").querySelectorAll(".sample")) sample.tabIndex = 0; // so that arrow keys scroll it
  offer($("conllu"), answer.conllu);
  offer($("json"), JSON.stringify(answer.documents, null, 2));
  $("result").hidden = false;
  const sentences = answer.documents.flatMap((one) => one.sentences ?? []).length;
  const [count, unit] = chosen().input === "text" ? [sentences, "sentence"] : [answer.documents.length, "text"];
  say(`Annotated ${count.toLocaleString("en")} ${unit}${count === 1 ? "" : "s"}.`);
}

function offer(link, contents) {
  URL.revokeObjectURL(link.href);
  link.hidden = !contents;
  link.href = URL.createObjectURL(new Blob([contents ?? ""], { type: "text/plain" }));
}

async function read(file) {
  if (!file) return;
  checkSize(file.size);
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { 255: "utf-16le", 254: "utf-16be" }[bytes[0]] ?? "utf-8";
  try {
    $("text").value = new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    throw new Error(`${file.name} is not text in UTF-8. Save it as that.`);
  }
  $("file").value = "";
  $("ask").requestSubmit();
}

$("unlock").onsubmit = reporting(start);
$("ask").onsubmit = reporting(annotate);
$("task").onchange = showInputs;
$("open").onclick = () => $("file").click();
$("file").onchange = reporting(() => read($("file").files[0]));
$("ask").onkeydown = (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("ask").requestSubmit();
};

const hasFiles = (event) => event.dataTransfer.types.includes("Files");
document.ondragover = (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  document.body.className = "dropping";
};
document.ondragleave = () => (document.body.className = "");
document.ondrop = (event) => {
  document.body.className = "";
  if (hasFiles(event)) reporting(() => read(event.dataTransfer.files[0]))(event);
};

reporting(start)();
