package proxy

import (
	"bytes"
	"cmp"
	"io"
	"sync"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/valyala/fastjson"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/openai"
	"github.com/turnload/turnload/internal/wire/serve"
	"github.com/turnload/turnload/internal/wire/sse"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	// maxStored bounds the responses and conversations whose workers are known. One that is forgotten is routed as if new.
	maxStored = 1 << 17
	// maxStoredBlocks bounds their prompts, at 8 bytes a block. One that is forgotten is taken to miss the cache.
	maxStoredBlocks = 4 << 20
	// maxStoredAnswer bounds an event, or an unstreamed answer, in which an id is looked for.
	maxStoredAnswer = 16 << 20
)

// A storedHistory is a response or a conversation that only one worker has.
type storedHistory struct {
	holder  route.Place
	session string
	history history
}

// A storedIndex finds a storedHistory by its id. It is safe for concurrent use.
type storedIndex struct {
	mu          sync.Mutex
	entries     *simplelru.LRU[uint64, storedHistory] // without their blocks
	blocks      *simplelru.LRU[uint64, []uint64]
	totalBlocks int
}

func newStoredIndex() *storedIndex {
	x := new(storedIndex)
	x.entries, _ = simplelru.NewLRU[uint64, storedHistory](maxStored, nil) // the size is above 0
	x.blocks, _ = simplelru.NewLRU(maxStored, func(_ uint64, blocks []uint64) { x.totalBlocks -= cap(blocks) })
	return x
}

// find returns nil for an id that is empty or unknown.
func (x *storedIndex) find(id string) *storedHistory {
	if id == "" {
		return nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	key := xxhash.Sum64String(id)
	s, known := x.entries.Get(key)
	if !known {
		return nil
	}
	s.history.blocks, _ = x.blocks.Peek(key)
	return &s
}

func (x *storedIndex) add(id string, s storedHistory) {
	if id == "" {
		return
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	key := xxhash.Sum64String(id)
	x.blocks.Remove(key)
	x.blocks.Add(key, s.history.blocks)
	for x.totalBlocks += cap(s.history.blocks); x.totalBlocks > maxStoredBlocks; {
		x.blocks.RemoveOldest()
	}
	s.history.blocks = nil
	x.entries.Add(key, s)
}

// followStored adds to a Responses request the history that it continues.
// It sets the request's watcher, if a later request may continue this one.
func (r *request) followStored(body *wire.Request, routed *route.Request) {
	var earlier history
	if before := r.stored.find(cmp.Or(body.Stored.PreviousResponse, body.Stored.Conversation)); before != nil {
		earlier, routed.Holder, routed.Session = before.history, &before.holder, cmp.Or(routed.Session, before.session)
	}
	whole := earlier.continuedBy(body, r.config.BlockSize)
	routed.Prompt = whole.prompt()
	if body.Stored.NoStore && body.Stored.Conversation == "" {
		return
	}
	r.upstream = withHeader(r.upstream, "Accept-Encoding", "") // the id must be readable as it passes
	r.watcher = &storedWatcher{
		index: r.stored, decoder: &r.decoder, stored: storedHistory{session: routed.Session, history: whole},
		conversation: body.Stored.Conversation, blockSize: r.config.BlockSize, streamed: body.Stream,
		splitter: sse.Splitter{Limit: maxStoredAnswer},
	}
}

// passNewConversation relays a worker's answer to POST /conversations, and notes where that is.
func (p *Proxy) passNewConversation(call *serve.Call, answer *transport.Response, w *worker) {
	call.Stream(copyHeader(call, answer), func(client io.Writer) error {
		defer answer.Close()
		head, err := io.ReadAll(io.LimitReader(answer, 64<<10))
		p.stored.add(fastjson.GetString(head, "id"), storedHistory{holder: route.Place{Index: w.index}})
		if err == nil {
			_, err = io.Copy(client, io.MultiReader(bytes.NewReader(head), answer))
		}
		return err
	})
}

// A storedWatcher reads a Responses answer, and adds it to the index before the client can name it.
type storedWatcher struct {
	index        *storedIndex
	decoder      *wire.Decoder
	stored       storedHistory
	conversation string
	blockSize    int
	streamed     bool

	splitter   sse.Splitter
	text       []byte // decoding overwrites what it is given
	event      wire.Event
	id         string
	replyBytes int
}

// read takes the next piece of the answer. What it cannot read holds no id.
func (w *storedWatcher) read(piece []byte) {
	if !w.streamed {
		if len(w.text) <= maxStoredAnswer && w.id == "" && len(piece) > 0 {
			w.text = append(w.text, piece...)
			if bytes.HasSuffix(bytes.TrimSpace(piece), []byte("}")) {
				w.decode(bytes.Clone(w.text))
			}
		}
		return
	}
	w.text = append(w.text[:0], piece...)
	for rest := w.text; len(rest) > 0; {
		var data []byte
		data, rest, _ = w.splitter.Next(rest)
		w.decode(data)
	}
}

func (w *storedWatcher) decode(data []byte) {
	if len(data) == 0 || wire.TooManyValues(data) || w.decoder.Decode(openai.Responses{}, data, &w.event) != nil {
		return
	}
	w.replyBytes += w.event.Size()
	if len(w.event.ID) == 0 {
		return
	}
	// The first event names the response, and the last one completes its history.
	w.id = cmp.Or(w.id, string(w.event.ID))
	answered := w.stored
	answered.history.prefix = w.stored.history.withUnknown(xxhash.Sum64String(w.id), partBytes+w.replyBytes, w.blockSize)
	w.index.add(w.id, answered)
	w.index.add(w.conversation, answered)
}
