"""A LiteLLM callback that appends each request's logging payload to litellm.jsonl.

turnload reads that file as a trace. It holds the text of prompts and replies.
Put this file beside LiteLLM's config, and add there:

    litellm_settings:
      callbacks: litellm_log.logger
"""

import json
from datetime import datetime
from typing import Any

from litellm.integrations.custom_logger import CustomLogger


class PayloadLogger(CustomLogger):
    async def async_log_success_event(
        self, kwargs: dict[str, Any], response_obj: object, start_time: datetime, end_time: datetime
    ) -> None:
        payload = dict(kwargs["standard_logging_object"])
        # The payload lacks a system prompt that is a list of blocks, as Claude Code's is.
        request = kwargs["litellm_params"].get("proxy_server_request") or {}
        system = (request.get("body") or kwargs).get("system")
        redacted = "redacted-by-litellm" in str(payload["messages"])
        if isinstance(system, list) and not redacted:
            payload["model_parameters"] = {**payload["model_parameters"], "system": system}
        with open("litellm.jsonl", "a", encoding="utf-8") as log:
            log.write(json.dumps(payload, default=str) + "\n")


logger = PayloadLogger()
