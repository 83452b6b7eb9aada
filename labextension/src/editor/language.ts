/** Futhark for CodeMirror: colours, indentation, comments and brackets. */

import {
  type IndentContext,
  indentOnInput,
  indentUnit,
  LanguageSupport,
  StreamLanguage,
} from "@codemirror/language";
import { Prec } from "@codemirror/state";
import { advance, CONTINUATION, indentation, type Layout, STEP } from "./indentation";
import { readToken } from "./tokens";

interface State extends Layout {
  /** The last token, or nothing if there have only been magics. */
  previous: string;
}

/** A line of IPython's, but for the expression that some magics take. */
const MAGIC = /^%(?:arr|time|timeit)(?=\s+[^-\s])|^%%?\w.*/;
const DEFINES = /^(def|entry|let|type|module|val)$/;

const language = StreamLanguage.define<State>({
  name: "futhark",
  startState: () => ({ open: [], complete: true, previous: "" }),
  copyState: (state) => ({ ...state }),
  token(stream, state) {
    if (stream.eatSpace()) return null;
    if (!state.previous && stream.match(MAGIC)) return "meta";
    const kind = readToken(stream);
    if (kind === "comment") return kind;
    const text = stream.current();
    const defined = kind === "variableName" && DEFINES.test(state.previous);
    advance(state, { kind, text, column: stream.column(), lineIndent: stream.indentation() });
    state.previous = text;
    return defined ? "variableName.definition" : kind;
  },
  indent(state, textAfter, context: IndentContext) {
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

export const futhark = new LanguageSupport(language, [
  indentOnInput(),
  Prec.high(indentUnit.of(" ".repeat(STEP))),
]);
