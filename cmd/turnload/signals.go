package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// untilSignal returns a context that ends on Ctrl-C, on SIGTERM, or when the
// terminal goes away. Half a second later, Ctrl-C or SIGTERM ends the process at once.
func untilSignal() (context.Context, context.CancelFunc) {
	stoppers := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// A closed stdout must not kill a run that has records to write.
	harmless := []os.Signal{syscall.SIGPIPE}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		stoppers = append(stoppers, syscall.SIGHUP)
		// A dropped ssh connection sends two: the shell's and the kernel's.
		harmless = append(harmless, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), harmless...)
	ctx, stop := signal.NotifyContext(context.Background(), stoppers...)
	// timeout(1) sends its one signal twice: to the process, and to its group.
	context.AfterFunc(ctx, func() { time.AfterFunc(500*time.Millisecond, stop) })
	return ctx, stop
}

// onHangup makes SIGHUP call do, in place of ending the context of untilSignal.
func onHangup(do func()) (stop func()) {
	signal.Ignore(syscall.SIGHUP) // this undoes every Notify, and leaves no moment in which the signal kills
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() {
		for range hangups {
			do()
		}
	}()
	return func() {
		signal.Ignore(syscall.SIGHUP)
		signal.Stop(hangups)
		close(hangups)
	}
}

// unlessStopped returns what compute does, or returns at once when ctx ends. It is
// for long work that writes no file, which the process then drops as it exits.
func unlessStopped[T any](ctx context.Context, compute func() (T, error)) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	done := make(chan outcome, 1)
	go func() {
		result, err := compute()
		done <- outcome{result, err}
	}()
	select {
	case o := <-done:
		return o.result, o.err
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
}
