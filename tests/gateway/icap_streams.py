"""Reading a stream of ICAP requests, for the property tests and the fuzzer."""

from itertools import pairwise

from tilegate_gateway.icap.heads import IcapError
from tilegate_gateway.icap.parser import End, Parser


def parse(stream, cuts=(), ask_for_more=True):
    """All events, with each body's pieces joined. An error's status and text end the list."""
    parser, events = Parser(), []
    try:
        for start, end in pairwise([0, *sorted(cuts), len(stream)]):
            parser.feed(stream[start:end])
            while (event := parser.next_event()) is not None:
                if isinstance(event, bytes) and isinstance(events[-1], bytes):
                    events[-1] += event
                else:
                    events.append(event)
                if event == End(has_more=True) and ask_for_more:
                    parser.continue_body()
    except IcapError as error:
        events.append((error.status, str(error)))
    return events
