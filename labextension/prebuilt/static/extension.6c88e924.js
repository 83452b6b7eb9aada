"use strict";
(Array.isArray(self["webpackChunkjupyterlab_arr"]) ? self["webpackChunkjupyterlab_arr"] : (self["webpackChunkjupyterlab_arr"] = [])).push([["extension"],{

/***/ "./build/index.js"
(__unused_webpack_module, __webpack_exports__, __webpack_require__) {

// ESM COMPAT FLAG
__webpack_require__.r(__webpack_exports__);

// EXPORTS
__webpack_require__.d(__webpack_exports__, {
  "default": () => (/* binding */ build)
});

// EXTERNAL MODULE: consume shared module (default) @codemirror/language@* (singleton)
var language_singleton_ = __webpack_require__("webpack/sharing/consume/default/@codemirror/language");
// EXTERNAL MODULE: consume shared module (default) @jupyterlab/codemirror@* (singleton)
var codemirror_singleton_ = __webpack_require__("webpack/sharing/consume/default/@jupyterlab/codemirror");
// EXTERNAL MODULE: consume shared module (default) @jupyterlab/launcher@* (singleton)
var launcher_singleton_ = __webpack_require__("webpack/sharing/consume/default/@jupyterlab/launcher");
// EXTERNAL MODULE: consume shared module (default) @jupyterlab/rendermime@* (singleton)
var rendermime_singleton_ = __webpack_require__("webpack/sharing/consume/default/@jupyterlab/rendermime");
// EXTERNAL MODULE: consume shared module (default) @jupyterlab/ui-components@* (singleton)
var ui_components_singleton_ = __webpack_require__("webpack/sharing/consume/default/@jupyterlab/ui-components");
;// ../arrkernel/logos/logo-svg.svg
const logo_svg_namespaceObject = "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"64\" height=\"64\" viewBox=\"0 0 64 64\">\n  <rect x=\"2\" y=\"2\" width=\"60\" height=\"60\" rx=\"13\" fill=\"#0f766e\"/>\n  <path d=\"M19 15h-7v34h7M45 15h7v34h-7\" fill=\"none\" stroke=\"#99f6e4\" stroke-width=\"4\" stroke-linecap=\"round\" stroke-linejoin=\"round\"/>\n  <path d=\"M27 47V17M27 28l12-9M27 38l12-9\" fill=\"none\" stroke=\"#fff\" stroke-width=\"4.5\" stroke-linecap=\"round\"/>\n</svg>\n";
;// ./style/index.css
const style_namespaceObject = "/* Colours and fonts are the theme's. */\n\n.arr-picture,\n.arr-passes {\n  position: relative;\n  box-sizing: border-box;\n  overflow: hidden;\n  border: 1px solid var(--jp-border-color2);\n  border-radius: 6px;\n  outline: none;\n  background: var(--jp-layout-color0);\n  color: var(--jp-ui-font-color1);\n  font: var(--jp-ui-font-size1) / 1.4 var(--jp-ui-font-family);\n}\n\n.arr-picture:focus-visible,\n.arr-passes:focus-visible {\n  border-color: var(--jp-brand-color1);\n}\n\n.arr-toolbar,\n.arr-pipeline {\n  display: flex;\n  flex-wrap: wrap;\n  gap: 3px;\n  align-items: center;\n  justify-content: end;\n  padding: 5px 8px;\n}\n\n.arr-hint,\n.arr-title {\n  flex: 1;\n  overflow: hidden;\n  text-overflow: ellipsis;\n  white-space: nowrap;\n}\n\n.arr-hint,\n.arr-summary,\n.arr-where,\n.arr-about,\n.arr-heading {\n  color: var(--jp-ui-font-color2);\n  font-size: 12px;\n}\n\n.arr-button {\n  min-width: 26px;\n  padding: 2px 8px;\n  border: 1px solid var(--jp-border-color2);\n  border-radius: 4px;\n  background: var(--jp-layout-color1);\n  color: inherit;\n  font: inherit;\n  font-size: 12px;\n  cursor: pointer;\n}\n\n.arr-button:hover {\n  background: var(--jp-layout-color2);\n}\n\n.arr-unchanged,\n.arr-button[aria-disabled=\"true\"] {\n  border-style: dashed;\n  color: var(--jp-ui-font-color2);\n}\n\n.arr-button[aria-pressed=\"true\"] {\n  border-color: #1976d2;\n  background: #1976d2;\n  color: white;\n}\n\n/* A picture */\n\n.arr-picture > svg {\n  display: block;\n  width: 100%;\n  max-height: min(var(--arr-height), 72vh);\n  aspect-ratio: var(--arr-shape);\n  cursor: grab;\n  user-select: none;\n  touch-action: pan-y;\n}\n\n/* Dark fills and light text, in the same hues. */\n[data-jp-theme-light=\"false\"] .arr-picture > svg {\n  filter: invert(0.9) hue-rotate(180deg);\n}\n\n.arr-faded {\n  opacity: 0.2;\n}\n\n.arr-tooltip {\n  position: absolute;\n  box-sizing: border-box;\n  width: max-content;\n  max-width: 100%;\n  padding: 6px 10px;\n  overflow: hidden;\n  border: 1px solid var(--jp-border-color1);\n  border-radius: 4px;\n  background: var(--jp-layout-color1);\n  box-shadow: var(--jp-elevation-z4);\n  font: 12px / 1.4 var(--jp-code-font-family);\n  white-space: pre;\n  pointer-events: none;\n}\n\n.arr-enlarged {\n  width: 96vw;\n  max-width: none;\n  height: 94vh;\n  max-height: none;\n  padding: 0;\n  border: 0;\n  background: none;\n}\n\n.arr-enlarged::backdrop {\n  background: rgb(0 0 0 / 55%);\n}\n\n.arr-enlarged .arr-picture {\n  display: grid;\n  grid-template: auto minmax(0, 1fr) / minmax(0, 1fr);\n  height: 100%;\n}\n\n.arr-enlarged .arr-picture > svg {\n  height: 100%;\n  max-height: none;\n  aspect-ratio: auto;\n  touch-action: none;\n}\n\n/* The passes */\n\n.arr-pipeline {\n  justify-content: start;\n  padding-top: 0;\n}\n\n.arr-caption {\n  display: flex;\n  flex-wrap: wrap;\n  column-gap: 16px;\n  align-items: baseline;\n  justify-content: space-between;\n  padding: 2px 8px 6px;\n}\n\n.arr-step {\n  display: grid;\n  grid-template-columns: minmax(0, 1fr) min(260px, 32%);\n  border-top: 1px solid var(--jp-border-color2);\n}\n\n.arr-step .arr-picture {\n  border: 0;\n}\n\n.arr-listing,\n.arr-rules {\n  position: relative;\n  max-height: 65vh;\n  padding: 6px 0;\n  overflow: auto;\n}\n\n.arr-listing code {\n  display: block;\n  width: max-content;\n  min-width: 100%;\n  font: 12px / 1.45 var(--jp-code-font-family);\n  white-space: pre;\n}\n\n.arr-listing div::before {\n  padding: 0 6px;\n  color: var(--jp-ui-font-color2);\n  content: \" \";\n}\n\n.arr-listing .arr-added {\n  background: rgb(46 160 67 / 18%);\n}\n\n.arr-listing .arr-added::before {\n  content: \"+\";\n}\n\n.arr-listing .arr-removed {\n  background: rgb(248 81 73 / 15%);\n}\n\n.arr-listing .arr-removed::before {\n  content: \"−\";\n}\n\n.arr-rules {\n  padding: 6px 10px;\n  border-left: 1px solid var(--jp-border-color2);\n}\n\n.arr-rules ul {\n  margin: 0;\n  padding: 0;\n  list-style: none;\n}\n\n.arr-rules li {\n  margin-top: 6px;\n}\n\n.arr-rules code {\n  font: 11px var(--jp-code-font-family);\n}\n\n.arr-count {\n  color: var(--jp-brand-color1);\n}\n\n.arr-rule {\n  margin: 0 6px 0 5px;\n  font-weight: 600;\n}\n\n.arr-where {\n  display: inline-block;\n}\n";
// EXTERNAL MODULE: consume shared module (default) @codemirror/state@* (singleton)
var state_singleton_ = __webpack_require__("webpack/sharing/consume/default/@codemirror/state");
;// ./build/editor/indentation.js
const STEP = 2;
const DECLARATION = /^(def|entry|type|module|val|open|import|include|local)$/;
const OPENER_OF = new Map([
    [")", "("],
    ["]", "["],
    ["}", "{"],
    ["in", "let"],
    ["then", "if"],
    ["else", "if"],
    ["do", "loop"],
    ["for", "loop"],
    ["while", "loop"],
    ["case", "match"],
]);
const CONTINUATION = /^\s*(?:[)\]}]|(?:in|then|else|do|for|while|with|case|def|entry) |(?:[+*/<>=|&^]+|-) )$/;
function lastIndex(open, test) {
    return open.map(test).lastIndexOf(true);
}
function ownerOf(open, text) {
    const opener = OPENER_OF.get(text);
    return lastIndex(open, (each) => each.opener === opener && (each.unfinished || text === "case"));
}
function awaited(open) {
    return open.slice(0, lastIndex(open, (each) => each.unfinished) + 1);
}
function enclosingModule(open) {
    return open.slice(0, lastIndex(open, (each) => each.opener === "{") + 1);
}
function advance(layout, token) {
    const continues = token.kind === "operator" || token.text === "case" || token.text === "with";
    if (token.column === 0 && layout.complete && !continues && !awaited(layout.open).length) {
        layout.open = [];
    }
    layout.open = openAfter(layout, token);
    const wantsMore = token.kind === "keyword" || token.kind === "operator";
    layout.complete = !wantsMore && !/^[([{,:.]$/.test(token.text);
}
function openAfter({ open, complete }, token) {
    const { text, column, lineIndent } = token;
    const start = (at, unfinished = true) => ({
        opener: text,
        column: at,
        inside: lineIndent + STEP,
        unfinished,
    });
    const top = open.at(-1);
    if (DECLARATION.test(text)) {
        return [...enclosingModule(open), start(lineIndent, text === "def" || text === "entry")];
    }
    switch (text) {
        case "(":
        case "[":
        case "{":
        case "match":
            return [...open, start(lineIndent)];
        case "if":
            return [...open, start(top?.opener === "if" && !top.unfinished ? top.column : column)];
        case "loop":
            return [...open, start(column)];
        case "let": {
            const outer = complete ? awaited(open) : open;
            const run = complete && outer.at(-1)?.opener === "let";
            return [...(run ? outer.slice(0, -1) : outer), { ...start(column), inside: column + STEP }];
        }
        case "=":
            return top && DECLARATION.test(top.opener)
                ? [...open.slice(0, -1), { ...top, unfinished: false }]
                : open;
    }
    const position = ownerOf(open, text);
    const owner = open[position];
    if (!owner)
        return open;
    const outer = open.slice(0, position);
    if (token.kind === "bracket")
        return outer;
    const unfinished = text === "then" || text === "for" || text === "while";
    if (text === "in" && awaited(open).at(-1) !== owner)
        return open;
    return [...outer, { ...owner, inside: lineIndent + STEP, unfinished }];
}
function indentation({ open, complete }, text, split) {
    const first = /^\s*([\w']+|--|\S|)/.exec(text)?.[1] ?? "";
    if (DECLARATION.test(first))
        return enclosingModule(open).at(-1)?.inside ?? 0;
    const owner = open[ownerOf(open, first)];
    if (owner)
        return owner.column;
    const continues = /^(with|[+*/<>=|&^-])$/.test(first) || (split && !/^(let|--|)$/.test(first));
    if (!complete || continues)
        return open.at(-1)?.inside ?? (continues ? STEP : 0);
    const waiting = awaited(open).at(-1);
    if (!waiting)
        return 0;
    if (DECLARATION.test(waiting.opener))
        return waiting.inside + STEP;
    return /^[([{]$/.test(waiting.opener) ? waiting.inside : waiting.column;
}

;// ./build/editor/tokens.js
const NAME_END = "(?![\\w'])";
function anyOf(words) {
    return new RegExp(`^(?:${words.replaceAll(" ", "|")})${NAME_END}`);
}
const KEYWORDS = "assert case def do else entry for if import in include let local loop match module open then " +
    "type val while with";
const TOKENS = [
    ["comment", /^--.*/],
    ["keyword", anyOf(KEYWORDS)],
    ["bool", anyOf("true false")],
    ["variableName.standard", anyOf("bool [iu](?:8|16|32|64) f(?:16|32|64)")],
    ["variableName", /^[a-zA-Z_][\w']*/],
    ["number", /^0[xX]\w+(?:\.\w+[pP][+-]?\w+)?|^\d[\d_]*(?:\.\d[\d_]*)?(?:[eE][+-]\d)?\w*/],
    ["string", /^"(?:[^"\\]|\\.)*"?|^'(?:[^'\\]|\\.[\da-fA-F]*)'/],
    ["meta", /^#\[[^\]]*\]?/],
    ["atom", /^#[a-zA-Z_][\w']*/],
    ["operator", /^(?:[-+*/%=!><|&^][-+*/%=!><|&^.]*|\.\.[.<>]?|:>|\\|`[\w'.]+`)/],
    ["bracket", /^[()[\]{}]/],
];
function readToken(stream) {
    for (const [kind, pattern] of TOKENS) {
        if (stream.match(pattern))
            return kind;
    }
    stream.next();
    return "punctuation";
}

;// ./build/editor/language.js




const MAGIC = /^%(?:arr|time|timeit)(?=\s+[^-\s])|^%%?\w.*/;
const DEFINES = /^(def|entry|let|type|module|val)$/;
const language = language_singleton_.StreamLanguage.define({
    name: "futhark",
    startState: () => ({ open: [], complete: true, previous: "" }),
    copyState: (state) => ({ ...state }),
    token(stream, state) {
        if (stream.eatSpace())
            return null;
        if (!state.previous && stream.match(MAGIC))
            return "meta";
        const kind = readToken(stream);
        if (kind === "comment")
            return kind;
        const text = stream.current();
        const defined = kind === "variableName" && DEFINES.test(state.previous);
        advance(state, { kind, text, column: stream.column(), lineIndent: stream.indentation() });
        state.previous = text;
        return defined ? "variableName.definition" : kind;
    },
    indent(state, textAfter, context) {
        const cut = context.simulatedBreak;
        const split = cut !== null && context.lineAt(cut, -1).text.trim() !== "";
        return indentation(state, textAfter, split);
    },
    languageData: {
        commentTokens: { line: "--" },
        closeBrackets: { brackets: ["(", "[", "{", '"'] },
        indentOnInput: CONTINUATION,
        wordChars: "'",
    },
});
const futhark = new language_singleton_.LanguageSupport(language, [
    (0,language_singleton_.indentOnInput)(),
    state_singleton_.Prec.high(language_singleton_.indentUnit.of(" ".repeat((/* inlined export .STEP */2)))),
]);

;// ./build/editor/magics.js

const magics_MAGIC = /^\s*(?:%%(?:time|timeit|capture)\b.*\n\s*)*%%(arr|python)(?!\S)/;
const HEAD = 500;
const NONE = [];
function languageByMagic(languages, source) {
    const languageOf = (text) => languages[magics_MAGIC.exec(text)?.[1] ?? ""] ?? NONE;
    const override = new state_singleton_.Compartment();
    const follow = state_singleton_.EditorState.transactionExtender.of(({ newDoc, startState }) => {
        const language = languageOf(newDoc.sliceString(0, HEAD));
        return language === override.get(startState)
            ? null
            : { effects: override.reconfigure(language) };
    });
    return [state_singleton_.Prec.highest(override.of(languageOf(source))), follow];
}

// EXTERNAL MODULE: consume shared module (default) @lumino/widgets@* (singleton)
var widgets_singleton_ = __webpack_require__("webpack/sharing/consume/default/@lumino/widgets");
// EXTERNAL MODULE: consume shared module (default) @lezer/highlight@* (singleton)
var highlight_singleton_ = __webpack_require__("webpack/sharing/consume/default/@lezer/highlight");
;// ./build/output/dom.js



function dom_element(tag, className, ...children) {
    const made = document.createElement(tag);
    made.className = className;
    made.append(...children);
    return made;
}
function dom_button(text, label, action) {
    const made = dom_element("button", "arr-button", text);
    made.title = label;
    made.setAttribute("aria-label", label);
    made.onclick = action;
    return made;
}
function bindKeys(target, actions) {
    target.tabIndex = 0;
    target.dataset.lmSuppressShortcuts = "true";
    target.addEventListener("keydown", (event) => {
        const action = actions[event.key];
        if (!action || event.ctrlKey || event.metaKey || event.altKey)
            return;
        event.preventDefault();
        event.stopPropagation();
        action();
    });
}
function highlighted(code) {
    const pieces = [];
    let done = 0;
    (0,highlight_singleton_.highlightTree)(futhark.language.parser.parse(code), codemirror_singleton_.jupyterHighlightStyle, (from, to, style) => {
        pieces.push(code.slice(done, from), dom_element("span", style, code.slice(from, to)));
        done = to;
    });
    return [...pieces, code.slice(done)];
}

;// ./build/output/svg.js
const NAMESPACE = "http://www.w3.org/2000/svg";
const SHAPES = new Set(["g", "path", "polygon", "polyline", "ellipse", "text"]);
const ATTRIBUTES = /^(d|points|[cr]?[xy]|transform|viewBox|text-anchor|font-[a-z]+|(fill|stroke)(-[a-z]+)?)$/;
const PLAIN_VALUE = /^(?:[\w\s.,#%-]|(?:scale|rotate|translate)\([\d\s.,-]*\))*$/;
function readSvg(text) {
    const parsed = new DOMParser().parseFromString(text, "image/svg+xml");
    return rebuild(parsed.documentElement, document.createElementNS(NAMESPACE, "svg"));
}
function rebuild(original, copy) {
    for (const { name, value } of original.attributes) {
        if (name === "id")
            copy.dataset.id = value;
        else if (ATTRIBUTES.test(name) && PLAIN_VALUE.test(value))
            copy.setAttribute(name, value);
    }
    if (original.localName === "text")
        copy.textContent = original.textContent;
    for (const child of original.children) {
        const tag = child.localName === "a" ? "g" : child.localName;
        if (tag === "title")
            copy.dataset.source = child.textContent;
        else if (SHAPES.has(tag))
            copy.append(rebuild(child, document.createElementNS(NAMESPACE, tag)));
    }
    return copy;
}

;// ./build/output/picture.js


const PIXELS_PER_POINT = 4 / 3;
const ZOOM_STEP = 1.5;
const MAX_SCALE = 5;
const PAN_STEP = 60;
class Picture {
    source;
    close;
    node = dom_element("div", "arr-picture");
    svg;
    whole;
    tooltip = dom_element("div", "arr-tooltip");
    edges;
    constructor(source, close) {
        this.source = source;
        this.close = close;
        this.svg = readSvg(source);
        this.whole = DOMRect.fromRect(this.svg.viewBox.baseVal);
        this.edges = [...this.svg.querySelectorAll("[data-id^='edge_']")];
        this.node.style.setProperty("--arr-shape", `${this.whole.width} / ${this.whole.height}`);
        this.node.style.setProperty("--arr-height", `${this.whole.height * PIXELS_PER_POINT}px`);
        this.tooltip.hidden = true;
        this.node.append(this.toolbar(), this.svg, this.tooltip);
        this.listen();
    }
    toolbar() {
        const hint = `Drag to pan, ${this.close ? "scroll" : "Ctrl-scroll"} to zoom, hover for source`;
        return dom_element("div", "arr-toolbar", dom_element("span", "arr-hint", hint), dom_button("−", "Zoom out", () => this.zoom(1 / ZOOM_STEP)), dom_button("+", "Zoom in", () => this.zoom(ZOOM_STEP)), dom_button("Fit", "Fit", () => this.show(this.whole)), this.close
            ? dom_button("Close", "Close", this.close)
            : dom_button("Enlarge", "Enlarge", () => this.enlarge()));
    }
    listen() {
        const { svg } = this;
        bindKeys(this.node, {
            "+": () => this.zoom(ZOOM_STEP),
            "=": () => this.zoom(ZOOM_STEP),
            "-": () => this.zoom(1 / ZOOM_STEP),
            "0": () => this.show(this.whole),
            ArrowLeft: () => this.pan(PAN_STEP, 0),
            ArrowRight: () => this.pan(-PAN_STEP, 0),
            ArrowUp: () => this.pan(0, PAN_STEP),
            ArrowDown: () => this.pan(0, -PAN_STEP),
        });
        svg.onwheel = (event) => {
            if (!(event.ctrlKey || event.metaKey || this.close))
                return;
            event.preventDefault();
            this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), event);
        };
        svg.ondblclick = (event) => this.zoom(ZOOM_STEP ** 2, event);
        let held = null;
        svg.onpointerdown = (event) => {
            if (event.button !== 0)
                return;
            held = event;
            svg.setPointerCapture(event.pointerId);
        };
        svg.onlostpointercapture = () => {
            held = null;
        };
        svg.onpointermove = (event) => {
            if (held) {
                this.pan(event.clientX - held.clientX, event.clientY - held.clientY);
                held = event;
            }
            this.hover(event);
        };
        svg.onpointerleave = (event) => this.hover(event);
    }
    get view() {
        return DOMRect.fromRect(this.svg.viewBox.baseVal);
    }
    get toWindow() {
        return this.svg.getScreenCTM() ?? new DOMMatrix();
    }
    show({ x, y, width, height }) {
        const left = Math.min(Math.max(x, -width / 2), this.whole.width - width / 2);
        const top = Math.min(Math.max(y, -height / 2), this.whole.height - height / 2);
        this.svg.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
    }
    zoom(wanted, pointer) {
        const { x, y, width, height } = this.view;
        const factor = Math.min(wanted, Math.max(1, MAX_SCALE / this.toWindow.a));
        const fixed = pointer
            ? new DOMPoint(pointer.clientX, pointer.clientY).matrixTransform(this.toWindow.inverse())
            : new DOMPoint(x + width / 2, y + height / 2);
        const left = fixed.x - (fixed.x - x) / factor;
        const top = fixed.y - (fixed.y - y) / factor;
        const part = new DOMRect(left, top, width / factor, height / factor);
        this.show(part.width < this.whole.width ? part : this.whole);
    }
    pan(right, down) {
        const { x, y, width, height } = this.view;
        const scale = this.toWindow.a;
        this.show(new DOMRect(x - right / scale, y - down / scale, width, height));
    }
    enlarge() {
        const dialog = dom_element("dialog", "arr-enlarged");
        dialog.append(new Picture(this.source, () => dialog.close()).node);
        dialog.onclose = () => dialog.remove();
        document.body.append(dialog);
        dialog.showModal();
    }
    hover(event) {
        const target = event.target;
        const id = target.closest("[data-id^='node']")?.dataset.id;
        for (const edge of this.edges) {
            edge.classList.toggle("arr-faded", !!id && !edge.dataset.id?.split("_").includes(id));
        }
        const source = target.closest("[data-source]")?.dataset.source ?? "";
        const { tooltip } = this;
        tooltip.hidden = !source;
        if (!source)
            return;
        if (tooltip.textContent !== source)
            tooltip.replaceChildren(...highlighted(source));
        const frame = this.node.getBoundingClientRect();
        const [x, y] = [event.clientX - frame.left, event.clientY - frame.top];
        const fitsBelow = y + 18 + tooltip.offsetHeight < frame.height;
        tooltip.style.left = `${Math.max(0, Math.min(x + 12, frame.width - tooltip.offsetWidth))}px`;
        tooltip.style.top = `${fitsBelow ? y + 18 : Math.max(0, y - 10 - tooltip.offsetHeight)}px`;
    }
}

;// ./build/output/passes.js


const MODES = ["Changes", "Program", "Picture"];
const LINE_CLASSES = { "+": "arr-added", "-": "arr-removed" };
class Stepper {
    passes;
    node = dom_element("div", "arr-passes");
    tabs;
    modes = MODES.map((mode) => dom_button(mode, mode, () => this.show(this.position, mode)));
    previous = dom_button("‹", "Previous pass", () => this.step(-1));
    next = dom_button("›", "Next pass", () => this.step(1));
    caption = dom_element("div", "arr-caption");
    content = dom_element("div", "arr-step");
    position = 0;
    mode = "Changes";
    constructor(passes) {
        this.passes = passes;
        this.tabs = passes.steps.map(({ name, changed }, position) => {
            const tab = dom_button(name, name, () => this.show(position));
            tab.classList.toggle("arr-unchanged", !changed);
            return tab;
        });
        const title = dom_element("strong", "arr-title", passes.title);
        this.node.append(dom_element("div", "arr-toolbar", title, ...this.modes), dom_element("div", "arr-pipeline", this.previous, this.next, ...this.tabs), this.caption, this.content);
        bindKeys(this.node, {
            ArrowLeft: () => this.step(-1),
            ArrowRight: () => this.step(1),
        });
        this.show(passes.start);
    }
    neighbour(direction) {
        let position = this.position + direction;
        while (this.passes.steps[position]?.changed === false)
            position += direction;
        return position;
    }
    step(direction) {
        this.show(this.neighbour(direction));
    }
    show(position, mode = this.mode) {
        const step = this.passes.steps[position];
        if (!step)
            return;
        [this.position, this.mode] = [position, mode];
        press(this.tabs, position);
        press(this.modes, MODES.indexOf(mode));
        this.previous.setAttribute("aria-disabled", String(this.neighbour(-1) < 0));
        this.next.setAttribute("aria-disabled", String(this.neighbour(1) >= this.tabs.length));
        this.caption.replaceChildren(step.about, dom_element("span", "arr-summary", step.summary));
        const program = mode === "Picture" ? this.picture() : listing(step, mode === "Changes");
        this.content.replaceChildren(program, rules(step));
        const change = program.querySelector(".arr-added, .arr-removed");
        program.scrollTop = (change?.offsetTop ?? 0) - program.clientHeight / 3;
    }
    picture() {
        const steps = this.passes.steps.slice(0, this.position + 1);
        const svg = steps.filter((step) => step.changed).at(-1)?.svg;
        return svg ? new Picture(svg).node : dom_element("p", "arr-hint", "Pictures need Graphviz.");
    }
}
function press(buttons, chosen) {
    for (const [position, each] of buttons.entries()) {
        each.setAttribute("aria-pressed", String(position === chosen));
    }
}
function listing(step, asChanges) {
    const code = dom_element("code", "");
    for (const line of step.diff) {
        const sign = line.charAt(0);
        if (sign === "-" && !asChanges)
            continue;
        const className = asChanges ? (LINE_CLASSES[sign] ?? "") : "";
        code.append(dom_element("div", className, ...highlighted(line.slice(1) || " ")));
    }
    return dom_element("div", "arr-listing", code);
}
function rules(step) {
    const items = step.rules.map(({ name, about, count, where }) => dom_element("li", "", dom_element("span", "arr-count", `${count}×`), dom_element("span", "arr-rule", name), dom_element("span", "arr-where", where), dom_element("div", "arr-about", ...about.split("`").map(proseOrCode))));
    const heading = dom_element("div", "arr-heading", items.length ? "Rules that fired" : "No rule fired");
    return dom_element("div", "arr-rules", heading, dom_element("ul", "", ...items));
}
function proseOrCode(text, position) {
    return position % 2 ? dom_element("code", "", text) : text;
}

;// ./build/output/renderer.js



const PICTURE = "application/vnd.arr.picture+json";
const PASSES = "application/vnd.arr.passes+json";
class Renderer extends widgets_singleton_.Widget {
    async renderModel({ data }) {
        const viewer = PASSES in data
            ? new Stepper(data[PASSES])
            : new Picture(String(data["image/svg+xml"]));
        this.node.replaceChildren(viewer.node);
    }
}
const rendererFactory = {
    safe: true,
    mimeTypes: [PICTURE, PASSES],
    createRenderer: () => new Renderer(),
};

;// ./build/index.js










const MIME_TYPE = "text/x-futhark";
const editor = {
    id: "jupyterlab-arr:editor",
    description: "Edits %%arr cells, the arr kernel's cells and .fut files as Futhark.",
    autoStart: true,
    requires: [codemirror_singleton_.IEditorLanguageRegistry, codemirror_singleton_.IEditorExtensionRegistry],
    async activate(_, languages, extensions) {
        languages.addLanguage({
            name: "futhark",
            displayName: "Futhark",
            mime: MIME_TYPE,
            extensions: ["fut"],
            support: futhark,
        });
        const ipython = await languages.getLanguage("text/x-ipython");
        const python = [ipython?.support ?? [], language_singleton_.indentUnit.of("    ")];
        extensions.addExtension({
            name: "jupyterlab-arr:magics",
            factory: ({ inline, model }) => inline && !/gfm|markdown/.test(model.mimeType)
                ? codemirror_singleton_.EditorExtensionRegistry.createImmutableExtension(languageByMagic({ arr: futhark, python }, model.sharedModel.getSource()))
                : null,
        });
    },
};
const files = {
    id: "jupyterlab-arr:files",
    description: "Gives .fut files a type, an icon and a launcher entry.",
    autoStart: true,
    optional: [launcher_singleton_.ILauncher],
    activate(app, launcher) {
        const icon = new ui_components_singleton_.LabIcon({ name: "jupyterlab-arr:logo", svgstr: logo_svg_namespaceObject });
        app.docRegistry.addFileType({
            name: "futhark",
            displayName: "Futhark File",
            extensions: [".fut"],
            mimeTypes: [MIME_TYPE],
            icon,
        });
        launcher?.add({
            command: "fileeditor:create-new",
            category: "Other",
            rank: 3,
            args: {
                fileExt: "fut",
                iconName: icon.name,
                launcherLabel: "Futhark File",
                caption: "Create a new Futhark file",
            },
        });
    },
};
const outputs = {
    id: "jupyterlab-arr:outputs",
    description: "Shows pictures that can be explored, and steps through the compiler's passes.",
    autoStart: true,
    requires: [rendermime_singleton_.IRenderMimeRegistry],
    activate(_, rendermime) {
        document.head.appendChild(document.createElement("style")).textContent = style_namespaceObject;
        rendermime.addFactory(rendererFactory, 0);
    },
};
/* harmony default export */ const build = ([editor, files, outputs]);


/***/ }

}]);