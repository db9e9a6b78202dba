/* SPDX-License-Identifier: GPL-2.0 */
/* The module's tracepoints. Only stats.c fires them, since it first asks hornet_may_reveal(). */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM hornet

#if !defined(HORNET_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define HORNET_TRACE_H

#include <linux/tracepoint.h>

#include "stats.h"

/* The arguments are plain values too, since BPF programs can follow a pointer. */
TRACE_EVENT(hornet_drop,
	    TP_PROTO(unsigned int netns, const char *reason, unsigned int count),
	    TP_ARGS(netns, reason, count),
	    TP_STRUCT__entry(__field(unsigned int, netns)
			     __field(unsigned int, count)
			     __array(char, reason, HORNET_COUNTER_NAME_SIZE)),
	    TP_fast_assign(__entry->netns = netns;
			   __entry->count = count;
			   strscpy_pad(__entry->reason, reason, sizeof(__entry->reason));),
	    TP_printk("netns=%u reason=%s count=%u", __entry->netns, __entry->reason,
		      __entry->count)
);

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
