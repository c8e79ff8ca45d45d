"""Follow one upstream answer: what may be passed on now, and the facts of how it ended."""

import json
from dataclasses import dataclass, field
from io import StringIO
from typing import Any

from nxrev_core.records.attempt import CallEnd, Cause, Json, Reply, Tokens, ToolCall
from nxrev_service.upstream import errors
from nxrev_service.upstream.endings import Asked, Break, CallFacts
from nxrev_service.upstream.lenient import (
    amount,
    count,
    is_json_object,
    mapping,
    mappings,
    parse,
    text,
)

MAX_REPLY_BYTES = 256 << 20  # with the envelopes, which are most of a stream
CUT_SHORT = (Cause.OUTPUT_LENGTH, Cause.CONTENT_FILTER)

_TEXT_FIELDS = {"reasoning.text": "text", "reasoning.summary": "summary"}
_LABELS = {"type", "format", "index", "id"}  # a detail with nothing else is no output


@dataclass
class _PartialCall:
    id: str = ""
    name: str = ""
    arguments: StringIO = field(default_factory=StringIO)
    extra_content: Json | None = None


class ReplyReader:
    """Takes the events of a stream, or a whole completion as one event."""

    def __init__(self) -> None:
        self.done = False  # nothing more is to be read
        self.outputs = 0  # events with output; keep-alives and blank deltas are none
        self.finish_reason: str | None = None
        self.reasoning_field = "reasoning"
        self.provider: str | None = None
        self.generation_id: str | None = None
        self.tokens: Tokens | None = None
        self.cost: float | None = None
        self.model: str | None = None
        self.error = errors.StatedError()
        self.in_one_piece = False
        self._broke: Break | None = None
        self._refused = self._searched_web = False
        self._native_finish_reason: str | None = None
        self._fingerprint = ""
        self._size = 0
        self._content, self._reasoning = StringIO(), StringIO()
        self._details: list[tuple[Json, StringIO]] = []
        self._calls: list[_PartialCall] = []
        self._calls_by_index: dict[int, _PartialCall] = {}

    def take(self, data: bytes) -> Json | None:
        """Return the text and reasoning in this event. Tool calls and the finish are held."""
        if self.done or not data:
            return None
        self._size += len(data)
        event = parse(data)
        if self._size > MAX_REPLY_BYTES:
            self.fail(f"a reply over {MAX_REPLY_BYTES} bytes")
        elif isinstance(event, dict):
            return self._take_event(event)
        elif data.strip() == b"[DONE]":
            self.done = True
        else:
            shown = data[:2000].decode(errors="replace")
            self.fail(f"upstream sent no JSON object: {shown}")
        return None

    def fail(self, message: str) -> None:
        self._broke, self.done = Break(CallEnd.UPSTREAM_ERROR, message), True

    def break_off(self, how: Break) -> None:
        """The connection ended early. After the finish reason that loses only the usage."""
        if self.finish_reason is None and not self.done:
            self._broke, self.done = how, True

    def facts(self, asked: Asked, key_variable: str) -> CallFacts:
        """Once the answer is over."""
        return CallFacts(
            asked=asked,
            error=self.error,
            broke=self._broke,
            finish=self.finish_reason or "",
            native_finish=self._native_finish_reason or "",
            in_one_piece=self.in_one_piece,
            output=self.outputs > 0,
            tool_calls=bool(self._calls),
            refusal_field=self._refused,
            searched_web=self._searched_web,
            tokens=self.tokens or Tokens(),
            key_variable=key_variable,
            fingerprint=self._fingerprint,
        )

    def reply(self, offered: frozenset[str], cause: Cause | None = None) -> Reply:
        return Reply(
            content=self._content.getvalue(),
            reasoning=self._reasoning.getvalue(),
            reasoning_details=tuple(
                detail | {_TEXT_FIELDS[detail["type"]]: words.getvalue()}
                if words.tell()
                else detail
                for detail, words in self._details
            ),
            tool_calls=tuple(_whole(call, offered, cause) for call in self._calls),
            finish_reason=self.finish_reason,
            native_finish_reason=self._native_finish_reason,
            cause=cause,
        )

    def _take_event(self, event: Json) -> Json | None:
        self.provider = self.provider or text(event.get("provider")) or None
        self.model = text(event.get("model")) or self.model  # a switch may come late
        self.generation_id = self.generation_id or text(event.get("id")) or None
        self._fingerprint = self._fingerprint or text(event.get("system_fingerprint"))
        if usage := event.get("usage"):
            self._take_usage(mapping(usage))
        choices = event.get("choices")
        choice = mapping(choices[0]) if choices and isinstance(choices, list) else {}
        delta = self._take_delta(mapping(choice.get("delta") or choice.get("message")))
        if finish := text(choice.get("finish_reason")):
            # The usage event repeats the finish, at times as a plain `stop`.
            self.finish_reason = self.finish_reason or finish
            native = text(choice.get("native_finish_reason"))
            self._native_finish_reason = self._native_finish_reason or native or None
        error = event.get("error") or choice.get("error")
        if not error and event.get("object") == "error":  # vLLM
            error = event
        if error:
            self.error, self.done = errors.from_value(error), True
        return delta or None

    def _take_delta(self, delta: Json) -> Json:
        passed: Json = {}
        if reasoning := text(delta.get("reasoning") or delta.get("reasoning_content")):
            self._reasoning.write(reasoning)
            passed["reasoning"] = reasoning
            self.reasoning_field = "reasoning" if delta.get("reasoning") else "reasoning_content"
        details = mappings(delta.get("reasoning_details"))
        if any(each[name] for each in details for name in each if name not in _LABELS):
            for detail in details:
                self._take_detail(detail)
            passed["reasoning_details"] = details
        if content := _words(delta.get("content") or delta.get("refusal")):
            self._content.write(content)
            passed["content"] = content
        self._refused |= bool(text(delta.get("refusal")))
        for note in mappings(delta.get("annotations")):
            self._searched_web |= note.get("type") == "url_citation"
        pieces = [self._take_tool_call(piece) for piece in mappings(delta.get("tool_calls"))]
        if passed or any(pieces):
            self.outputs += 1
        return passed

    def _take_detail(self, detail: Json) -> None:
        """Join the fragments of a block, or the log would hold an object for each token."""
        name = _TEXT_FIELDS.get(text(detail.get("type")))
        last = self._details[-1][0] if self._details else {}
        same_block = all(last.get(key) == detail.get(key) for key in ("type", "index", "id"))
        if name and same_block and not last.get("signature"):
            last.update((key, value) for key, value in detail.items() if value)
        else:
            self._details.append((dict(detail), StringIO()))
        if name:
            self._details[-1][1].write(text(detail.get(name)))

    def _take_tool_call(self, piece: Json) -> bool:
        function, call_id = mapping(piece.get("function")), text(piece.get("id"))
        name, arguments = text(function.get("name")), function.get("arguments")
        extra = mapping(piece.get("extra_content"))
        if not (call_id or name or arguments or extra):
            return False
        index = piece.get("index")
        if isinstance(index, int):
            call = self._calls_by_index.get(index)
        else:
            call = self._calls[-1] if self._calls else None
        # Some servers number every call 0, or none at all.
        renamed = call and name and call.name and (call_id != call.id if call_id else index is None)
        if call is None or renamed:
            self._calls.append(call := _PartialCall())
            if isinstance(index, int):
                self._calls_by_index[index] = call
        call.id, call.name = call.id or call_id, call.name or name
        call.extra_content = extra or call.extra_content
        if arguments is not None:
            call.arguments.write(arguments if isinstance(arguments, str) else json.dumps(arguments))
        return True

    def _take_usage(self, usage: Json) -> None:
        prompt, completion = usage.get("prompt_tokens"), usage.get("completion_tokens")
        if amount(prompt) is not None or amount(completion) is not None:
            details = mapping(usage.get("prompt_tokens_details"))
            reasoning = mapping(usage.get("completion_tokens_details")).get("reasoning_tokens")
            self.tokens = Tokens(
                input=count(prompt),
                output=count(completion),
                reasoning=count(reasoning),
                cached=count(details.get("cached_tokens")),
                cache_writes=count(details.get("cache_write_tokens")),
            )
        for name in ("server_tool_use", "server_tool_use_details"):
            self._searched_web |= count(mapping(usage.get(name)).get("web_search_requests")) > 0
        cost = amount(usage.get("cost"))
        if cost is not None and usage.get("is_byok") is True:
            # With the user's own provider key, `cost` is only OpenRouter's fee.
            billed = amount(mapping(usage.get("cost_details")).get("upstream_inference_cost"))
            cost = None if billed is None else cost + billed
        if cost is not None:
            self.cost = cost


def _whole(call: _PartialCall, offered: frozenset[str], cause: Cause | None) -> ToolCall:
    written = call.arguments.getvalue()
    # Agents forgive letter case, and take no arguments for an empty object.
    known = call.name in offered or call.name.lower() in offered
    readable = is_json_object(written) or not (written.strip() or cause in CUT_SHORT)
    return ToolCall(
        id=call.id,
        name=call.name,
        arguments=written,
        malformed=not (known and readable),
        extra_content=call.extra_content,
    )


def _words(content: Any) -> str:
    if isinstance(content, list):
        return "".join(text(part.get("text")) for part in mappings(content))
    return text(content)
