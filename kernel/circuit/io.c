// SPDX-License-Identifier: GPL-2.0
/*
 * Reading, writing and polling a stream socket. The socket's lock keeps users'
 * calls apart. The circuit never takes it, so a page fault cannot stall a circuit.
 */
#include <asm/ioctls.h>
#include <linux/sched/signal.h>

#include "stream.h"

static enum hornet_stream_state state_of(const struct hornet_stream *stream)
{
	/* Pairs with hornet_stream_set_state(). */
	return smp_load_acquire(&stream->state);
}

static bool has_end(const struct hornet_stream *stream)
{
	/* Pairs with take_body(). */
	return smp_load_acquire(&stream->end_received);
}

static bool write_closed(const struct hornet_stream *stream)
{
	return READ_ONCE(stream->tx_shut) || READ_ONCE(stream->broken);
}

static bool read_closed(const struct hornet_stream *stream)
{
	return has_end(stream) || READ_ONCE(stream->rx_shut) ||
	       state_of(stream) == HORNET_STREAM_CLOSED;
}

static bool write_may_go_on(const struct hornet_stream *stream, const struct sock *sk)
{
	return state_of(stream) != HORNET_STREAM_CONNECTING &&
	       (write_closed(stream) || hornet_stream_writable(stream, sk));
}

/* How much may be written now, or why nothing ever can. */
static int write_room(struct hornet_stream *stream, struct sock *sk)
{
	unsigned int limit = hornet_stream_tx_limit(sk);
	enum hornet_stream_state state = state_of(stream);

	if (state == HORNET_STREAM_CONNECTING)
		return 0;
	if (state != HORNET_STREAM_OPEN || write_closed(stream))
		return -EPIPE;
	return limit - min(hornet_fifo_len(&stream->tx), limit);
}

/* Returns how much was taken from @msg. */
static int write_segment(struct hornet_stream *stream, struct msghdr *msg, unsigned int room)
{
	size_t len = min3(msg_data_left(msg), (size_t)room, (size_t)HORNET_SEGMENT_MAX);
	struct sk_buff *segment = hornet_segment_alloc(len, GFP_KERNEL_ACCOUNT);
	int result = len;

	if (!segment)
		return -ENOBUFS;
	if (!copy_from_iter_full(skb_put(segment, len), len, &msg->msg_iter)) {
		kfree_skb(segment);
		return -EFAULT;
	}

	mutex_lock(&stream->lock);
	if (write_closed(stream)) {
		kfree_skb(segment);
		iov_iter_revert(&msg->msg_iter, len);
		result = -EPIPE;
	} else {
		hornet_fifo_add(&stream->tx, segment);
		stream->more = true;
	}
	mutex_unlock(&stream->lock);
	return result;
}

static void push(struct hornet_stream *stream, bool more)
{
	mutex_lock(&stream->lock);
	stream->more = more;
	hornet_stream_kick(stream);
	/* The other end had closed. This write is lost, as TCP's would be, and the next fails. */
	if (!stream->leg.circuit && stream->tx.len)
		hornet_stream_break(stream, EPIPE, HORNET_STREAM_CLOSED);
	mutex_unlock(&stream->lock);
}

int hornet_stream_sendmsg(struct socket *sock, struct msghdr *msg, size_t len)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	struct sock *sk = sock->sk;
	long timeo = sock_sndtimeo(sk, msg->msg_flags & MSG_DONTWAIT);
	int err, sent = 0;

	if (msg->msg_flags & MSG_OOB)
		return -EOPNOTSUPP;
	err = hornet_check_control(msg);
	if (err)
		return err;

	lock_sock(sk);
	do {
		err = write_room(stream, sk);
		if (err > 0) {
			err = msg_data_left(msg) ? write_segment(stream, msg, err) : 0;
			sent += max(err, 0);
		} else if (!err && (len || state_of(stream) == HORNET_STREAM_CONNECTING)) {
			sk_set_bit(SOCKWQ_ASYNC_NOSPACE, sk);
			push(stream, false);
			release_sock(sk);
			err = hornet_stream_wait(sk, &timeo, write_may_go_on(stream, sk));
			lock_sock(sk);
		}
	} while (err >= 0 && msg_data_left(msg));
	if (sent)
		push(stream, msg->msg_flags & MSG_MORE);
	release_sock(sk);

	if (sent || err >= 0)
		return sent;
	if (err == -EPIPE)
		err = sock_error(sk) ?: -EPIPE;
	if (err == -EPIPE && !(msg->msg_flags & MSG_NOSIGNAL))
		send_sig(SIGPIPE, current, 0);
	return err;
}

/* A sendfile() has promised more than its file had. */
void hornet_stream_splice_eof(struct socket *sock)
{
	push(hornet_stream_of(sock), false);
}

/* Returns how much was copied from @offset on, which may be nothing. */
static int read_segment(struct hornet_stream *stream, struct msghdr *msg, unsigned int offset,
			size_t room, int flags)
{
	struct sock *sk = stream->sk;
	unsigned int len;
	void *data;

	mutex_lock(&stream->lock);
	data = hornet_fifo_peek(&stream->rx, offset, &len);
	mutex_unlock(&stream->lock);
	if (!data)
		return 0;

	len = min_t(size_t, len, room);
	if (!(flags & MSG_TRUNC)) {
		len = copy_to_iter(data, len, &msg->msg_iter);
		if (!len)
			return -EFAULT;
	}
	if (flags & MSG_PEEK)
		return len;

	mutex_lock(&stream->lock);
	hornet_fifo_take(&stream->rx, NULL, len);
	hornet_stream_count_unread(stream);
	if (stream->full &&
	    stream->rx.len < max(hornet_stream_rx_limit(sk) / 2, hornet_stream_lowat(sk)))
		hornet_stream_kick(stream);
	mutex_unlock(&stream->lock);
	return len;
}

/* Once the data is all read. Unlike TCP's, the error repeats: a cut never passes for the end. */
static int read_result(struct socket *sock)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	enum hornet_stream_state state = state_of(stream);

	if (state == HORNET_STREAM_IDLE)
		return sock_error(sock->sk) ?: -ENOTCONN;
	if (has_end(stream) || state != HORNET_STREAM_CLOSED)
		return 0;
	sock_error(sock->sk);
	return hornet_sock_reason(hornet_sk(sock->sk), READ_ONCE(stream->reason));
}

/* A buffer that was full is refilled once half of it is read. A peek may not wait for that. */
static void want_more(struct hornet_stream *stream)
{
	mutex_lock(&stream->lock);
	if (stream->full)
		hornet_stream_kick(stream);
	mutex_unlock(&stream->lock);
}

static bool read_is_over(const struct hornet_stream *stream)
{
	return state_of(stream) == HORNET_STREAM_IDLE || read_closed(stream);
}

int hornet_stream_recvmsg(struct socket *sock, struct msghdr *msg, size_t len, int flags)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	struct sock *sk = sock->sk;
	long timeo = sock_rcvtimeo(sk, flags & MSG_DONTWAIT);
	unsigned int target = sock_rcvlowat(sk, flags & MSG_WAITALL, len);
	int err = 0, copied = 0;

	if (flags & MSG_OOB)
		return -EINVAL;
	if (flags & MSG_ERRQUEUE)
		return -EAGAIN;
	if (flags & MSG_PEEK)
		target = min(target, hornet_stream_rx_limit(sk));

	lock_sock(sk);
	while (err >= 0 && copied < len) {
		unsigned int offset = flags & MSG_PEEK ? copied : 0;
		/* Before the data is looked for, so that none can come between. */
		bool over = read_is_over(stream);

		err = read_segment(stream, msg, offset, len - copied, flags);
		if (err) {
			copied += max(err, 0);
			continue;
		}
		if (copied >= target || (over && copied))
			break;
		if (over) {
			err = read_result(sock);
			/* After SHUT_RD, data and then a cut may have come meanwhile. */
			if (!hornet_fifo_len(&stream->rx))
				break;
			err = 0;
			continue;
		}
		want_more(stream);
		release_sock(sk);
		err = hornet_stream_wait(sk, &timeo, hornet_fifo_len(&stream->rx) > offset ||
					 read_is_over(stream));
		lock_sock(sk);
	}
	release_sock(sk);
	return copied ?: min(err, 0);
}

__poll_t hornet_stream_poll(struct file *file, struct socket *sock, poll_table *wait)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	enum hornet_stream_state state;
	struct sock *sk = sock->sk;
	__poll_t mask = 0;

	sock_poll_wait(file, sock, wait);
	if (READ_ONCE(sk->sk_state) == TCP_LISTEN)
		return READ_ONCE(sk->sk_ack_backlog) ? EPOLLIN | EPOLLRDNORM : 0;

	state = state_of(stream);
	if (state == HORNET_STREAM_CONNECTING)
		return 0;
	if (READ_ONCE(sk->sk_err))
		mask |= EPOLLERR;
	if (state == HORNET_STREAM_IDLE) {
		if (READ_ONCE(sock->state) == SS_CONNECTING)
			mask |= EPOLLIN | EPOLLRDNORM | EPOLLRDHUP;
		return mask | EPOLLOUT | EPOLLWRNORM | EPOLLHUP;
	}

	if (read_closed(stream))
		mask |= EPOLLIN | EPOLLRDNORM | EPOLLRDHUP | (write_closed(stream) ? EPOLLHUP : 0);
	if (hornet_fifo_len(&stream->rx) >= hornet_stream_lowat(sk))
		mask |= EPOLLIN | EPOLLRDNORM;
	if (write_may_go_on(stream, sk))
		mask |= EPOLLOUT | EPOLLWRNORM;
	else
		sk_set_bit(SOCKWQ_ASYNC_NOSPACE, sk);
	return mask;
}

int hornet_stream_ioctl(struct socket *sock, unsigned int cmd, unsigned long arg)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	int answer;

	switch (cmd) {
	case SIOCINQ:
		answer = hornet_fifo_len(&stream->rx);
		break;
	case SIOCOUTQ:
	case SIOCOUTQNSD:
		mutex_lock(&stream->lock);
		answer = hornet_stream_unsent(stream);
		mutex_unlock(&stream->lock);
		break;
	case SIOCATMARK:
		return put_user(0, (int __user *)arg);
	default:
		return -ENOIOCTLCMD;
	}
	return READ_ONCE(sock->sk->sk_state) == TCP_LISTEN ? -EINVAL :
							     put_user(answer, (int __user *)arg);
}
