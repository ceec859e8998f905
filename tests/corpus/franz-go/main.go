// The corpus's programs for franz-go. Run one as `corpus FILE_STEM wrong|right`.
package main

import (
	"log"
	"os"
)

var programs = map[string]func(right bool){
	"commit_out_of_order":   commitOutOfOrder,
	"end_error_means_abort": endErrorMeansAbort,
	"flush_under_lock":      flushUnderLock,
	"loop_ends_on_error":    loopEndsOnError,
	"send_past_failure":     sendPastFailure,
	"skip_poll_on_error":    skipPollOnError,
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 || programs[os.Args[1]] == nil || (os.Args[2] != "wrong" && os.Args[2] != "right") {
		log.Fatal("usage: corpus FILE_STEM wrong|right")
	}
	programs[os.Args[1]](os.Args[2] == "right")
}
