package replay

// An outbox calls the user's callbacks in order on a goroutine of its own, so
// that a slow disk holds up no session until thousands of records are waiting.
type outbox struct {
	calls chan func() error
	done  chan struct{}
	err   error // the first
}

// newOutbox returns an outbox that tells onError of the first error. It still
// makes the later calls: the records of requests that were cut matter most then.
func newOutbox(onError func(error)) *outbox {
	o := &outbox{calls: make(chan func() error, 1<<14), done: make(chan struct{})}
	go func() {
		defer close(o.done)
		for call := range o.calls {
			if err := call(); err != nil && o.err == nil {
				o.err = err
				onError(err)
			}
		}
	}()
	return o
}

func (o *outbox) post(call func() error) { o.calls <- call }

// flush waits for the calls posted so far.
func (o *outbox) flush() {
	reached := make(chan struct{})
	o.post(func() error { close(reached); return nil })
	<-reached
}

func (o *outbox) close() error {
	close(o.calls)
	<-o.done
	return o.err
}
