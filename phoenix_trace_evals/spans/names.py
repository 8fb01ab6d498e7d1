"""Names of the span frame's columns, and of the attributes that readers add."""

# As in Phoenix's own span dataframes.
TRACE_ID = "context.trace_id"
SPAN_ID = "context.span_id"
PARENT_ID = "parent_id"
NAME = "name"
KIND = "span_kind"
START = "start_time"
END = "end_time"
STATUS = "status_code"
STATUS_MESSAGE = "status_message"
EVENTS = "events"
ATTRIBUTES = "attributes"
PREFIX = ATTRIBUTES + "."

# Where a file reader found the span.
SOURCE = "source"
LINE = "line"

# Flags that readers leave. They are attributes, so that they survive a trip through Phoenix.
OURS = "trace_evals"
MADE_UP_TIMES = OURS + ".made_up_times"  # the span's duration is not real
COMPACTION = OURS + ".compaction"  # the span is a compaction of the context
CUT_RESULT = OURS + ".cut_result"  # by the agent's harness
EXIT_CODE = OURS + ".exit_code"
NO_RESULT = OURS + ".no_result"  # the log has none for the call
SAME_TOOLS = OURS + ".same_tools"
WHOLE_SESSION = OURS + ".whole_session"
# Naming this among a read's attributes fetches the costs that Phoenix has worked out.
PHOENIX_COST = OURS + ".phoenix_cost"
UNREAD = OURS + ".unread"  # a role or a part that is in no known format
CLOSING_MESSAGE = OURS + ".closing_message"
# How many the SDK left out at its limits. Phoenix does not keep these, so there only a missing reply shows the loss.
DROPPED_ATTRIBUTES = OURS + ".dropped_attributes"
DROPPED_EVENTS = OURS + ".dropped_events"

EXCEPTION_EVENT = "exception"
EXCEPTION_TYPE = "exception.type"
EXCEPTION_MESSAGE = "exception.message"
