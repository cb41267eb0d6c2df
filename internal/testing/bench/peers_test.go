package bench

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// A load is some sessions, each of turns that follow each other at once.
type load struct {
	Sessions, Turns int
	// Ramp is the time over which the sessions start.
	Ramp          time.Duration
	Input, Output int
	// TTFT and Gap are the server's time to the first token, and between tokens.
	TTFT, Gap time.Duration
	// ReturnPromptIDs makes the server repeat the prompt in its first event, as vLLM does.
	ReturnPromptIDs bool
	// Stamp makes the first event's id the time at which it is written, in Unix microseconds.
	Stamp   bool
	Address string
}

const roleVariable = "TURNLOAD_BENCH_ROLE"

// TestMain lets this binary be the server, the floor, the bare loop or a busy neighbour, each in a process of its own.
func TestMain(m *testing.M) {
	role, settings, _ := strings.Cut(os.Getenv(roleVariable), " ")
	if role == "" {
		os.Exit(m.Run())
	}
	var l load
	check(json.Unmarshal([]byte(settings), &l))
	switch role {
	case "server":
		l.serve()
	case "floor":
		l.readOnly()
	case "loop":
		l.bareLoop()
	default:
		for parent := os.Getppid(); os.Getppid() == parent; { // busy until the benchmark has gone
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (l load) peer(role string) *exec.Cmd {
	settings, _ := json.Marshal(l) // it holds only numbers and a string
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role+" "+string(settings))
	return cmd
}

const (
	lastChunk = "0\r\n\r\n"
	eventID   = "cmpl-0123456789ab-1234:1:1234:0"
)

func chunk(text string) []byte { return fmt.Appendf(nil, "%x\r\n%s\r\n", len(text), text) }

// event has the size and shape of vLLM's.
func event(finish, promptIDs string) string {
	return `data: {"id":"` + eventID + `","object":"text_completion","created":1798211405,"model":"meta-llama/Llama-3.1-8B-Instruct",` +
		`"choices":[{"index":0,"text":" token","logprobs":null,"finish_reason":` + finish + `,"stop_reason":null,"prompt_token_ids":` + promptIDs + `,"token_ids":[12345]}],"usage":null}` + "\n\n"
}

// serve streams tokens on absolute times, for as little CPU as it can.
func (l load) serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Println(listener.Addr())
	writes := make([][]byte, l.Output)
	middle := chunk(event("null", "null"))
	for i := range writes {
		writes[i] = middle
	}
	writes[l.Output-1] = append(chunk(event(`"length"`, "null")+fmt.Sprintf(
		`data: {"choices":[],"usage":{"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":0}}}`+"\n\ndata: [DONE]\n\n", l.Output)), lastChunk...)
	if l.ReturnPromptIDs {
		writes[0] = chunk(event("null", "["+strings.Repeat("12345,", l.Input)+"1]"))
	}
	for {
		conn, err := listener.Accept()
		check(err)
		go l.converse(conn, writes)
	}
}

func (l load) converse(conn net.Conn, writes [][]byte) {
	defer conn.Close()
	for reader := bufio.NewReader(conn); ; {
		request, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		if _, err := io.Copy(io.Discard, request.Body); err != nil || request.Method != http.MethodPost {
			fmt.Fprint(conn, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")
			return
		}
		first := time.Now().Add(l.TTFT)
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
		for i, write := range writes {
			time.Sleep(time.Until(first.Add(time.Duration(i) * l.Gap)))
			if i == 0 && l.Stamp {
				write = bytes.Clone(write)
				copy(write[bytes.Index(write, []byte(eventID)):], fmt.Sprintf("%0*d", len(eventID), time.Now().UnixMicro()))
			}
			if _, err := conn.Write(write); err != nil {
				return
			}
		}
	}
}

// readOnly is the floor. It sends one prepared request again and again, and
// looks at nothing but whether an answer has ended.
func (l load) readOnly() {
	request := l.request()
	var sessions sync.WaitGroup
	start := time.Now()
	for i := range l.Sessions {
		time.Sleep(time.Until(start.Add(l.startOf(i))))
		sessions.Go(func() {
			conn, err := net.Dial("tcp", l.Address)
			check(err)
			defer conn.Close()
			buffer := make([]byte, 4<<10)
			for range l.Turns {
				_, err := conn.Write(request)
				for n := 0; err == nil && !bytes.HasSuffix(buffer[:n], []byte(lastChunk)); {
					n, err = conn.Read(buffer)
				}
				check(err)
			}
		})
	}
	sessions.Wait()
}

func (l load) request() []byte {
	body := `{"prompt":[` + strings.Repeat("12345,", l.Input) + "1]}"
	return fmt.Appendf(nil, "POST /v1/completions HTTP/1.1\r\nHost: server\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

func (l load) startOf(session int) time.Duration {
	return l.Ramp * time.Duration(session) / time.Duration(l.Sessions)
}
