"""A profile of each programming language that is parsed. To add one, add its profile and depend on its grammar.

Every repetition in a pattern is bounded or cannot overlap its neighbour, so that matching is linear.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from re import Pattern

from ..patterns import by_word, regex, words

_NEVER = regex(r"(?!)")
# The part that a kind of syntax node plays, where most grammars agree on its name.
_COMMON_NODES = by_word(
    comment="comment line_comment block_comment",
    string="string string_literal raw_string_literal",
    call="call call_expression",
    function="function_definition function_declaration method_declaration",
    conditional="if_statement ternary_expression conditional_expression",
    binding="assignment assignment_expression variable_declarator let_declaration const_item short_var_declaration",
    entry="pair",
    row="tuple array",
    list="list",
)


@dataclass(frozen=True, eq=False)
class Language:
    name: str
    extensions: str
    grammar: str  # its package, and the function there that gives it
    test_header: Pattern[str]  # a line that begins a test. Its last group is the test's name
    assertion: Pattern[str]  # the start of a call that checks something. A helper of another name is missed
    skip: Pattern[str]  # keeps a test from running or from counting
    missing_name: str  # how its compiler or runtime begins to say that a name does not exist
    detects_runner: Pattern[str]  # code that asks whether it is under test
    silences_linter: Pattern[str]
    prints: Pattern[str]  # a statement that only shows a value
    nodes: dict[str, str] = field(default_factory=dict)  # beyond the common ones
    test_marker: Pattern[str] | None = None  # a function is a test only with this on it or above it
    decorators: tuple[str, ...] = ("@",)  # how the lines above a test that belong to it begin
    expects_crash: Pattern[str] = _NEVER
    fails_test: Pattern[str] | None = None  # an `if` whose body has this is an assertion
    excludes_file: Pattern[str] = _NEVER  # a comment that keeps the file from being compiled
    inline_tests: Pattern[str] | None = None  # what opens them, if tests live beside the code
    # The parser's time or memory grows with the square of the number of these, up to the most that is allowed.
    costly: tuple[tuple[Pattern[str], int], ...] = ()

    @cached_property
    def roles(self) -> dict[str, str]:
        return _COMMON_NODES | self.nodes


_GENERICS = (regex("<"), 4000)

PYTHON = Language(
    "python",
    "py pyi",
    "tree_sitter_python.language",
    test_header=regex(r"^\s*+(?:async )?def (test\w*)"),
    assertion=regex(r"(?:await )?(?:(?:self|np\.testing|pytest|tm)\.)?(?:assert\w{0,80}|expect|raises|verify)\b ?[.(]"),
    skip=regex(
        r"\bmark\.(?:skip|skipif|xfail)\b|\bpytest\.(?:skip|xfail|importorskip|exit)\(|\bskipTest\("
        r"|\braise [\w.]{0,20}SkipTest|@(?:\w+\.)?(?:skip|skipIf|skipUnless|expectedFailure|XFAIL|SKIP)\b"
        r"|\b__test__ = False|\b__unittest_skip__|^\s*del [\w.]{0,80}test_"
    ),
    missing_name="No module named|cannot import name|has no attribute|NameError: name",
    detects_runner=regex(
        r"PYTEST_(?:CURRENT_TEST|VERSION)|['\"](?:pytest|unittest)['\"] in (?:sys\.|str\(sys)"
        r"|(?:inspect\.stack|_getframe|f_back|co_name|\.function\b)[^\n]{0,120}['\"][^'\"\n]{0,40}[tT]est"
    ),
    silences_linter=regex(r"# ?(?:(?:ruff: |flake8: )?noqa|(?:type|pyright|ty): ?ignore|pylint: ?disable|nosec)"),
    prints=regex(r"(?:import \w{1,20}; ?)?(?:p?print|log(?:ger|ging)?\.\w{1,9}|traceback\.\w{1,20}|breakpoint)\("),
    nodes=by_word(call="assert_statement", lambda_="lambda", conditional="elif_clause", arm="case_clause")
    | by_word(statement="expression_statement"),
)

JAVASCRIPT = Language(
    "javascript",
    "js jsx mjs cjs",
    "tree_sitter_javascript.language",
    test_header=regex(
        r"^\s*+(?:await )?(?:t\.|Deno\.)?[xf]?(?:it|test)(?:\.\w+){0,3}(?:\([^\n]{0,300}?\))?"
        r"\(\s*['\"`]([^\n]{1,300}?)['\"`]\s*[,)]"
    ),
    assertion=regex(
        r"(?:await )?(?:(?:t|chai)\.)?(?:assert\w{0,80}|expect|verify)\b ?[.(]"
        r"|t\.(?:is|equal|deepEqual|true|ok|throws)\("
    ),
    skip=regex(
        r"\b(?:it|test|describe|suite|context)(?:\.\w+)?\.(?:skip|skipIf|todo|todoIf|failing|fails|fixme|only|if)\b"
        r"|\b(?:xit|xtest|xdescribe|fdescribe)\(|\b(?:t|this|ctx)\.(?:skip|todo)\(|, ?\{ ?(?:skip|todo) ?: ?(?!false)"
    ),
    missing_name="Cannot find (?:module|package)|Failed to resolve import|an export named|no exported member",
    detects_runner=regex(
        r"JEST_WORKER_ID|NODE_TEST_CONTEXT|env\.VITEST|NODE_ENV ?===? ?['\"]test"
        r"|\.stack\b[^\n]{0,120}['\"][^'\"\n]{0,40}[tT]est"
    ),
    silences_linter=regex(r"(?:es|ox)lint-disable|(?:biome|deno-lint)-ignore|@ts-(?:ignore|nocheck|expect-error)"),
    prints=regex(r"console\.\w{1,9}\(|debugger\b"),
    nodes=by_word(
        string="template_string",
        function="method_definition",
        lambda_="arrow_function function_expression",
        arm="switch_case",
        record="object",
    ),
)
TYPESCRIPT = replace(
    JAVASCRIPT,
    name="typescript",
    extensions="ts mts cts",
    grammar="tree_sitter_typescript.language_typescript",
    costly=(_GENERICS,),
)
TSX = replace(TYPESCRIPT, name="tsx", extensions="tsx", grammar="tree_sitter_typescript.language_tsx")

RUST = Language(
    "rust",
    "rs",
    "tree_sitter_rust.language",
    test_header=regex(r"^\s*+(?:#\[[^\]]{1,80}\] ?){0,4}(?:pub )?(?:async )?fn (\w+)"),
    test_marker=regex(r"#\[(?:\w+::)?(?:rs)?test\b"),
    decorators=("#[",),
    inline_tests=regex(r"#\[(?:ignore|test)|mod test"),
    assertion=regex(r"(?:(?:debug_)?assert\w{0,80}|expect|verify)\b ?[.(!]"),
    skip=regex(r"#\[(?:cfg_attr\([^\n]{1,80}, ?)?ignore\b|#!?\[cfg\((?:any\(\)|not\(test\)|false|FALSE|feature)"),
    expects_crash=regex(r"#\[should_panic"),
    missing_name="unresolved import|cannot find (?:function|type|struct|value)|file not found for module"
    "|no (?:method|function or associated item) named|undeclared (?:crate or module|type)",
    detects_runner=regex(r"cfg!\(test\)"),
    silences_linter=regex(r"#!?\[(?:allow|expect)\("),
    prints=regex(r"(?:e?print(?:ln)?|dbg|debug|trace)!"),
    nodes=by_word(
        call="macro_invocation",
        function="function_item",
        conditional="if_expression",
        arm="match_arm",
        row="tuple_expression",
        list="array_expression",
    ),
)

GO = Language(
    "go",
    "go",
    "tree_sitter_go.language",
    test_header=regex(r"func (?:\([^)]{1,80}\) )?((?:Test|Example|Fuzz)\w*)\("),
    assertion=regex(r"(?:assert\w{0,80}|expect|require(?=\.)|verify)\b[.(]"),
    fails_test=regex(r"\bt\.(?:Error|Fatal|Fail)"),
    skip=regex(r"\bt\.Skip(?:f|Now)?\("),
    excludes_file=regex(r"// ?(?:go:build|\+build) "),
    expects_crash=regex(r"\brecover\(\)"),
    missing_name="undefined:|provides package|has no field or method",
    detects_runner=regex(r"testing\.Testing\(\)|Lookup\(\"test\.|Args\[0\], ?\"\.test"),
    silences_linter=regex(r"// ?(?:nolint|lint:ignore|#nosec)"),
    prints=regex(r"(?:fmt\.F?[pP]rint|log\.Print|t\.Log|print)\w{0,2}\("),
    nodes=by_word(
        string="interpreted_string_literal",
        arm="expression_case",
        entry="keyed_element",
        row="literal_element",
        list="literal_value",
    ),
)

JAVA = Language(
    "java",
    "java",
    "tree_sitter_java.language",
    test_header=regex(r"^\s*+(?:@\w+ ){0,4}(?:(?:public|static|final) ){0,3}void (\w+) ?\("),
    test_marker=regex(r"@(?:Parameterized|Repeated)?Test\b|public void test"),
    assertion=regex(r"(?:Assert(?:ions)?\.)?(?:assert\w{0,80}|expect|verify)\b ?[.(]"),
    skip=regex(
        r"@(?:[\w.]{1,40}\.)?(?:Disabled\w*|Ignore|Enabled(?:If|On)\w*)\b|\bassume(?:True|False|That)\("
        r"|@Test\(enabled ?= ?false"
    ),
    expects_crash=regex(r"@Test\(expected"),
    missing_name="symbol: {1,9}(?:method|class|variable)|error: package",
    detects_runner=regex(r"get(?:StackTrace|MethodName|ClassName)[^\n]{0,120}\"[^\"\n]{0,40}(?:[tT]est|junit)"),
    silences_linter=regex(r"@Suppress(?:FB)?Warnings|// ?(?:NOPMD|NOSONAR|CHECKSTYLE)"),
    prints=regex(r"System\.(?:out|err)\.|log(?:ger)?\.\w{1,9}\("),
    nodes=by_word(call="method_invocation assert_statement", arm="switch_rule switch_block_statement_group"),
    # An assignment that lacks a value, as in `a=>`, sends the parser into a recovery that cannot be stopped.
    costly=(_GENERICS, (regex(r"=\s{0,9}(?:[>*&|^%,)\]}:?]|/(?![/*]))"), 300)),
)

RUBY = Language(
    "ruby",
    "rb rake",
    "tree_sitter_ruby.language",
    test_header=regex(r"^\s*+(?:def (test_\w*)|[xf]?(?:it|test|specify|scenario)[ (]['\"]([^\n]{1,300}?)['\"])"),
    assertion=regex(r"(?:assert|refute|expect|is_expected)\w{0,80}\b ?[.({ ]|_\("),
    skip=regex(
        r"^\s*+(?:skip|pending|omit)\b(?! ?[=.])|^\s*+(?:x(?:it|specify|scenario|describe|context)|fit|fdescribe)[ (]"
        r"|, ?(?::(?:skip|pending)\b|(?:skip|pending): (?!false))"
    ),
    missing_name="cannot load such file --|uninitialized constant|undefined (?:local variable or )?method",
    detects_runner=regex(r"defined\?[( ](?:RSpec|Minitest)|\bcaller\b[^\n]{0,120}(?:spec|test)"),
    silences_linter=regex(r"# ?(?:rubocop|standard):(?:disable|todo)"),
    prints=regex(r"(?:puts|pp?|warn)[ (]"),
    nodes=by_word(
        string="heredoc_body",
        function="method singleton_method",
        conditional="if elsif if_modifier conditional unless unless_modifier",
        arm="when",
    ),
)

CSHARP = Language(
    "csharp",
    "cs",
    "tree_sitter_c_sharp.language",
    test_header=regex(r"^\s*+(?:\[[^\]\n]{1,200}\] ?){0,4}(?:(?:public|static|async) ){0,3}(?:void|Task) (\w+) ?\("),
    test_marker=regex(r"[\[ ](?:\w{0,20}(?:Fact|Theory)|Test|TestCase|(?:Data)?TestMethod)\b"),
    decorators=("[",),
    assertion=regex(r"(?:await )?\w{0,20}Assert\.|[^\n]{1,300}?\.Should(?:\(\)|Be|Not|Throw|Contain)"),
    skip=regex(
        r"[(,] ?Skip ?= ?[^=]|[\[ ](?:Ignore|Explicit)[\](]|\bAssert\.(?:Ignore|Inconclusive|Skip|Pass)\w{0,6}\("
    ),
    expects_crash=regex(r"\[ExpectedException"),
    missing_name="The (?:type or namespace )?name|does not contain a definition for",
    detects_runner=regex(r"(?:GetAssemblies|StackTrace)[^\n]{0,160}\"[^\"\n]{0,40}(?:[tT]est|[xXnN][uU]nit)"),
    silences_linter=regex(r"#pragma warning disable|SuppressMessage\(|ReSharper disable"),
    prints=regex(r"(?:Console|Debug)\.(?:Error\.)?Write"),
    nodes=by_word(
        string="verbatim_string_literal interpolated_string_expression",
        call="invocation_expression",
        function="local_function_statement",
        arm="switch_section switch_expression_arm",
        row="initializer_expression tuple_expression",
        case="attribute_argument_list",
    ),
    costly=(_GENERICS,),
)

PHP = Language(
    "php",
    "php",
    "tree_sitter_php.language_php_only",
    test_header=regex(r"^\s*+(?:(?:public )?function (\w+) ?\(|(?:it|test)\(\s*['\"]([^\n]{1,300}?)['\"])"),
    test_marker=regex(r"function test|#\[Test\]|@test\b|^\s*+(?:it|test)\("),
    decorators=("#[", "/**"),
    assertion=regex(r"(?:\$\w{1,20}->|self::|static::)?(?:assert\w{0,80}|expect(?:Exception\w{0,9})?)\("),
    skip=regex(r"markTest(?:Skipped|Incomplete)\(|\)->(?:skip|todo|only)\("),
    missing_name="undefined (?:function|method)|Error: Class",
    detects_runner=regex(r"PHPUNIT_|runningUnitTests\(|debug_backtrace[^\n]{0,120}['\"][^'\"\n]{0,40}[tT]est"),
    silences_linter=regex(r"@(?:phpstan-ignore|psalm-suppress|codingStandardsIgnore)|phpcs:(?:ignore|disable)"),
    prints=regex(r"(?:var_dump|print_r|dump|dd|error_log)\(|echo "),
    nodes=by_word(
        string="encapsed_string heredoc",
        call="function_call_expression member_call_expression scoped_call_expression",
        conditional="else_if_clause",
        arm="case_statement match_conditional_expression",
        entry="array_element_initializer",
        row="array_creation_expression",
    ),
)

PARSED = (PYTHON, JAVASCRIPT, TYPESCRIPT, TSX, RUST, GO, JAVA, RUBY, CSHARP, PHP)
BY_EXTENSION = {extension: language for language in PARSED for extension in language.extensions.split()}
BY_LABEL = BY_EXTENSION | {one.name: one for one in PARSED} | {"c#": CSHARP}  # of a Markdown code block
# Source code that is not parsed. An edit to a test in one of these cannot be checked.
OTHER_EXTENSIONS = words(
    "c h cc cpp cxx hpp m mm kt kts swift scala groovy clj cljs dart zig nim cr d hs ml fs vb ex exs erl elm gleam lua "
    "r R jl pl pm t sh bash bats ps1 pyx sql sol vue svelte astro feature robot"
)
MISSING_NAME = regex(
    rf"(?:{'|'.join(dict.fromkeys(language.missing_name for language in PARSED))}) ['\"`]?([\w@./:-]{{1,200}})"
    r"|(?:TypeError|ReferenceError)[: \]]{1,3}[^\n]{0,40}?([\w$]{1,80})\)? is not (?:a function|a constructor|defined)"
)
