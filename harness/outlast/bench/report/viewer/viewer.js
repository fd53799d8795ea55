// Shows one call of a trial when its chart is clicked. Whatever comes from a run is set as text.
(() => {
  const { kinds, causes } = JSON.parse(document.querySelector(".viewer-names").textContent);
  // A run of messages in one state starts folded if it is longer than this.
  const LONGEST_UNFOLDED = 12;
  // Our count of a message is scaled to the provider's only if the two differ by more than this.
  const SCALE_TOLERANCE = 0.01;
  const PURPOSES = {
    reread: "It only fetches again what the arm had dropped.",
    summary: "The server only summarised the history.",
    exhausted: "It did not fit the window.",
  };
  const BREAKS = { params: "parameters", tools: "tools", system: "system prompt", history: "history" };

  const whole = (number) => Math.round(number).toLocaleString("en-US");
  const counted = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
  const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
  const dollars = (micro) => micro >= 1e6 ? `$${(micro / 1e6).toFixed(2)}`
    : `$${(micro / 1e6).toLocaleString("en-US", { maximumSignificantDigits: 3 })}`;

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className) made.className = className;
    made.append(...children);
    return made;
  }

  function button(label, action) {
    const made = element("button", "", label);
    made.addEventListener("click", action);
    return made;
  }

  // Names the places of a row, in the order in which section.py writes them.
  function callOf(row) {
    const [number, conversation, turn, step, purpose, tokens, cached, broke, events, layout, costs] = row;
    return { number, conversation, turn, step, purpose, tokens, cached, broke, events, layout, costs };
  }

  // Returns a layout's words, each as its entries and as where the previous call had them.
  function decode(layout, previous) {
    return layout.split(" ").map((word) => {
      if (!word.includes(":")) return { entries: [word] };
      const [start, stop] = word.split(":").map(Number);
      return { entries: previous.slice(start, stop), start };
    });
  }

  // Returns the tools and the messages of a call, each with its state and its parts.
  function entriesOf(calls, index) {
    const call = calls[index];
    let words = [];
    for (const each of calls.slice(0, index + 1)) {
      if (each.conversation !== call.conversation) continue;
      words = decode(each.layout, [].concat(...words.map((word) => word.entries)));
    }
    const entries = words.flatMap((word, place) => {
      const isIntact = place === 0 && call.broke !== "params";
      const state = word.start === undefined ? "new" : isIntact ? "same" : "resent";
      return word.entries.map((entry) => ({
        state,
        parts: entry.split("+").map((part) => ({ kind: kinds[part[0]], tokens: Number(part.slice(1)) })),
      }));
    });
    const parts = entries.flatMap((entry) => entry.parts);
    const scale = call.tokens / sum(parts.map((part) => part.tokens));
    if (call.purpose !== "summary" && Math.abs(scale - 1) > SCALE_TOLERANCE) {
      for (const part of parts) part.tokens *= scale;
    }
    // Messages are numbered as `outlast show` numbers them. Entry 0 is the tools, if there are any.
    return entries
      .map((entry, place) => ({ ...entry, number: place - 1, tokens: sum(entry.parts.map((part) => part.tokens)) }))
      .filter((entry) => entry.number >= 0 || entry.tokens);
  }

  function messageRow(entry, largest) {
    const bar = element("span", "bar");
    for (const { kind: [name, colour], tokens } of entry.parts) {
      const part = bar.appendChild(element("i"));
      part.title = `${name}: ${whole(tokens)}`;
      Object.assign(part.style, { width: `${100 * tokens / largest}%`, background: colour });
    }
    const number = entry.number < 0 ? "" : `#${entry.number}`;
    const names = entry.parts.map((part) => part.kind[0]).join(" + ");
    const cells = [number, names, whole(entry.tokens)].map((text) => element("span", "", text));
    return element("div", "message", cells[0], cells[1], bar, cells[2]);
  }

  // Returns a fold for each run of entries in one state. Its rows are made when it opens.
  function messageList(entries) {
    const runs = [];
    for (const entry of entries) {
      if (runs.at(-1)?.[0].state === entry.state) runs.at(-1).push(entry);
      else runs.push([entry]);
    }
    const largest = entries.reduce((most, entry) => Math.max(most, entry.tokens), 1);
    return element("div", "messages", ...runs.map((run) => {
      const { state } = run[0], messages = run.filter((entry) => entry.number >= 0).length;
      const what = [messages < run.length && "the tools", messages && counted(messages, "message")];
      const label = `${what.filter(Boolean).join(" and ")}, ${whole(sum(run.map((entry) => entry.tokens)))} tokens`;
      const fold = element("details", "", element("summary", "", element("span", `state ${state}`, state), label));
      const fill = () => {
        if (fold.open && fold.children.length === 1) fold.append(...run.map((entry) => messageRow(entry, largest)));
      };
      fold.open = run.length <= LONGEST_UNFOLDED;
      fold.addEventListener("toggle", fill);
      fill();
      return fold;
    }));
  }

  function facts(call) {
    const cached = call.cached === null ? "" : `, ${whole(call.cached)} of them cached`;
    const sentences = [`${whole(call.tokens)} prompt tokens${cached}.`, PURPOSES[call.purpose]];
    if (call.broke) sentences.push(`A break in the ${BREAKS[call.broke] ?? call.broke}.`);
    if (call.events.includes("compaction")) sentences.push("A new summary stands for earlier history.");
    if (call.events.includes("expiry")) sentences.push("The cache had expired.");
    const lines = [sentences.filter(Boolean).join(" ")];
    if (call.costs?.length) {
      const parts = call.costs.flatMap((cost, place) => cost ? [`${causes[place]} ${dollars(cost)}`] : []);
      lines.push(`It cost ${dollars(sum(call.costs))}: ${parts.join(", ")}.`);
    }
    return lines.map((line) => element("p", "", line));
  }

  function commandLine(command, call) {
    if (!command) return element("p", "note", "This run was not saved, so its text cannot be shown.");
    const text = element("pre", "", `${command} --call ${call.number}`);
    const copy = button("Copy", () => {
      getSelection().selectAllChildren(text);
      navigator.clipboard?.writeText(text.textContent).then(() => copy.replaceChildren("Copied"), () => {});
    });
    return element("div", "command", text, copy);
  }

  function attach(picture, view) {
    const data = JSON.parse(picture.querySelector(".calls").textContent), calls = data.calls.map(callOf);
    const plot = picture.querySelector(".plot");
    const cursor = element("div", "cursor"), hover = element("div", "cursor hover");
    const title = element("b"), body = element("div");
    let chosen = -1;

    const nextEvent = () => calls.findIndex((call, index) => index > chosen && call.events.length);
    const buttons = [
      button("← Previous", () => show(chosen - 1)),
      button("Next →", () => show(chosen + 1)),
      button("Next mark", () => nextEvent() >= 0 && show(nextEvent())),
      button("Close", close),
    ];
    const panel = element("section", "call", element("header", "", title, ...buttons), body);

    // Where the chart's own coordinates begin, from the corner of the plot.
    function origin() {
      const frame = plot.querySelector("svg > g").getScreenCTM(), box = plot.getBoundingClientRect();
      return { x: frame.e - box.left, y: frame.f - box.top };
    }

    // Returns the last call at or before the pointer, which is the one whose column is there.
    function callAt(event) {
      const x = event.clientX - plot.getBoundingClientRect().left - origin().x;
      const number = Math.round(view.scale("x").invert(x));
      return Math.max(0, calls.findLastIndex((call) => call.number <= number));
    }

    function place(line, index) {
      const { x, y } = origin(), left = x + view.scale("x")(calls[index].number);
      Object.assign(line.style, { left: `${left}px`, top: `${y}px`, height: `${view.height()}px` });
      plot.append(line);
    }

    function show(index) {
      chosen = Math.max(0, Math.min(calls.length - 1, index));
      const call = calls[chosen];
      const conversation = call.conversation ? `, conversation ${call.conversation + 1}` : "";
      title.textContent = `Call ${whole(call.number)}: turn ${whole(call.turn)}, step ${whole(call.step)}${conversation}`;
      body.replaceChildren(...facts(call), messageList(entriesOf(calls, chosen)), commandLine(data.command, call));
      [chosen === 0, chosen === calls.length - 1, nextEvent() < 0]
        .forEach((isOff, at) => buttons[at].setAttribute("aria-disabled", isOff));
      plot.setAttribute("aria-valuenow", call.number);
      plot.setAttribute("aria-valuetext", title.textContent);
      if (!panel.isConnected) picture.append(panel);
      place(cursor, chosen);
    }

    function close() {
      panel.remove();
      cursor.remove();
      plot.focus();
    }

    plot.setAttribute("aria-valuemin", calls[0].number);
    plot.setAttribute("aria-valuemax", calls.at(-1).number);
    plot.setAttribute("aria-valuenow", calls[0].number);
    plot.addEventListener("click", (event) => {
      show(callAt(event));
      panel.scrollIntoView({ block: "nearest" });
    });
    plot.addEventListener("mousemove", (event) => place(hover, callAt(event)));
    plot.addEventListener("mouseleave", () => hover.remove());
    plot.addEventListener("keydown", (event) => {
      const stride = Math.ceil(calls.length / 20);
      const target = {
        ArrowLeft: chosen - 1, ArrowRight: chosen + 1, PageDown: chosen - stride, PageUp: chosen + stride,
        Home: 0, End: calls.length - 1, Enter: chosen,
      }[event.key];
      if (target === undefined || event.altKey || event.metaKey) return;
      event.preventDefault();
      show(target);
    });
    picture.addEventListener("keydown", (event) => event.key === "Escape" && close());
    view.addResizeListener(() => requestAnimationFrame(() => cursor.isConnected && place(cursor, chosen)));
  }

  for (const picture of document.querySelectorAll(".picture")) {
    picture.addEventListener("drawn", (event) => attach(picture, event.detail));
  }
})();
