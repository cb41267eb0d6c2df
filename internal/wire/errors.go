package wire

import (
	"strings"

	"github.com/valyala/fastjson"
)

// ErrorMessage returns what a server said in the body of a failed request,
// whether nested under "error", flat, or not JSON at all.
func ErrorMessage(body []byte) string {
	if root, err := fastjson.ParseBytes(body); err == nil {
		for _, key := range []string{"error", "message", "detail"} {
			if message := nestedError(root.Get(key)); message != "" {
				return message
			}
		}
	}
	return strings.TrimSpace(string(body))
}

// nestedError returns the message of an "error" value, or "" if the value
// stands for no error.
func nestedError(value *fastjson.Value) string {
	if value == nil {
		return ""
	}
	switch value.Type() {
	case fastjson.TypeNull, fastjson.TypeFalse:
		return ""
	case fastjson.TypeString:
		return string(value.GetStringBytes())
	case fastjson.TypeObject:
		if message := value.GetStringBytes("message"); len(message) > 0 {
			return string(message)
		}
		if value.GetObject().Len() == 0 {
			return ""
		}
	}
	return value.String()
}

// EventError returns the message of an event that holds an error or is one, and else "".
func EventError(root *fastjson.Value) string {
	if message := nestedError(root.Get("error")); message != "" || root.Exists("choices") {
		return message
	}
	if string(root.GetStringBytes("object")) == "error" || string(root.GetStringBytes("type")) == "error" ||
		(root.Exists("message") && root.Exists("code")) {
		return nestedError(root)
	}
	return ""
}
