package wire

import (
	"strings"
	"testing"
)

func TestRefusalAdvice(t *testing.T) {
	const dropMinTokens = `--extra-body '{"min_tokens":null}'`
	for _, c := range []struct {
		server        Server
		message, want string
	}{
		{VLLM, "The min_tokens, min_p, and logit_bias sampling parameters are not yet supported with speculative decoding.", dropMinTokens},
		{SGLang, "min_new_tokens=8 is unavailable when skip_tokenizer_init=True (requires tokenizer for eos_token_id).", dropMinTokens},
		{VLLM, "min_tokens must be less than or equal to max_tokens=1, got 8.", dropMinTokens},
		{VLLM, "prompt: data did not match any variant of untagged enum StringOrArray at line 1 column 90", "use --api chat"},
		{OpenAI, "Unmapped prompt format. Your prompt is neither a list of strings nor a string.", "use --api chat"},
		{VLLM, "Validation: Unsupported parameter(s): `return_token_ids`", "use --server dynamo"},
		{Dynamo, "[{'type': 'extra_forbidden', 'loc': ('body', 'nvext'), 'msg': 'Extra inputs are not permitted'}]", "use --server trtllm"},
		{VLLM, "Unknown parameter: 'ignore_eos'.", "use --server openai"},
		{VLLM, "unknown field `return_token_ids`", "whichever it is"},
		{VLLM, "min_tokens must be less than or equal to max_tokens=10, got 80.", "give --max-context"},
		{VLLM, "min_tokens must be less than or equal to max_tokens=2048, got 5000.", "--generation-config vllm"},
		{Dynamo, "Token id 31999 is out of vocabulary", "--vocab-size"},
		{VLLM, "The model `unknown` does not exist.", "--model"},
		{OpenAI, "litellm.InternalServerError: The model is repeating the same chunk = a.", "REPEATED_STREAMING_CHUNK_LIMIT"},
		{OpenAI, "json: cannot unmarshal array into Go struct field CompletionRequest.prompt of type string", "use --api chat"},
		{OpenAI, "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", `{"max_tokens":null}`},
		{VLLM, "'max_tokens' or 'max_completion_tokens' is too large: 900. This model's maximum context length is 1024 tokens", "--max-context"},
		{VLLM, `"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set`, "tool_choice"},

		{VLLM, "The min_p and logit_bias sampling parameters are not yet supported with speculative decoding.", ""},
		{VLLM, "[{'type': 'missing', 'loc': ('body', 'model'), 'input': {'ignore_eos': True, 'return_token_ids': True}}]", ""},
		{Dynamo, "[{'type': 'missing', 'input': {'ignore_eos': True, 'nvext': {'extra_fields': []}}}]", ""},
		{OpenAI, "Unknown parameter: 'ignore_eos'.", ""},
	} {
		if got := c.server.RefusalAdvice(c.message); !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s, %q:\ngot  %q\nwant %q", c.server, c.message, got, c.want)
		}
	}
}
