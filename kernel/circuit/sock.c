// SPDX-License-Identifier: GPL-2.0
/* Stream sockets: making and closing them, and TCP's options. */
#include <linux/module.h>
#include <net/tcp.h>

#include "stream.h"

static int stream_sock_init(struct sock *sk)
{
	struct hornet_stream_sock *ssk = hornet_stream_sk(sk);

	INIT_LIST_HEAD(&ssk->ready);
	INIT_LIST_HEAD(&ssk->waiting);
	ssk->stream = hornet_stream_create(ssk->hsk.node);
	if (!ssk->stream)
		return -ENOMEM;
	ssk->stream->sk = sk;
	hornet_stream_set_payer(ssk->stream, &ssk->hsk);
	return 0;
}

/* Wait until the other end's kernel has everything, the end included. */
static void linger(struct sock *sk, struct hornet_stream *stream, long timeo)
{
	bool wait;

	mutex_lock(&stream->lock);
	wait = stream->state == HORNET_STREAM_OPEN && !stream->rx.len;
	if (wait) {
		WRITE_ONCE(stream->tx_shut, true);
		stream->deaf = true;
		stream->owes_ping = true;
		hornet_stream_kick(stream);
	}
	mutex_unlock(&stream->lock);
	if (wait)
		wait_event_interruptible_timeout(*sk_sleep(sk), READ_ONCE(stream->delivered) ||
						 !READ_ONCE(stream->leg.circuit), timeo);
}

static int stream_release(struct socket *sock)
{
	struct hornet_stream *stream;
	struct sock *sk = sock->sk;
	bool lingers;

	if (!sk)
		return 0;
	stream = hornet_stream_of(sock);
	lingers = sock_flag(sk, SOCK_LINGER);
	if (lingers && sk->sk_lingertime && !(current->flags & PF_EXITING))
		linger(sk, stream, sk->sk_lingertime);

	hornet_census_remove(hornet_sk(sk));
	mutex_lock(&stream->node->flows->lock);
	hornet_sock_unlist(hornet_sk(sk));
	hornet_stream_unlisten(sk);
	hornet_stream_cancel(sk, HORNET_REASON_RESET);
	mutex_lock(&stream->lock);
	hornet_stream_abandon(stream, lingers && !sk->sk_lingertime);
	mutex_unlock(&stream->lock);
	mutex_unlock(&stream->node->flows->lock);

	hornet_stream_put(stream);
	hornet_sock_destroy(sock);
	return 0;
}

static int shut(struct hornet_stream *stream, struct sock *sk, int how)
{
	if (stream->state != HORNET_STREAM_OPEN)
		return -ENOTCONN;
	if (how != SHUT_WR)
		WRITE_ONCE(stream->rx_shut, true);
	if (how != SHUT_RD)
		WRITE_ONCE(stream->tx_shut, true);
	if (stream->tx_shut && !stream->leg.circuit)
		hornet_stream_set_state(stream, HORNET_STREAM_CLOSED);
	hornet_stream_kick(stream);
	sk->sk_state_change(sk);
	return 0;
}

static int stream_shutdown(struct socket *sock, int how)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	struct sock *sk = sock->sk;
	int err = 0;

	if (how < SHUT_RD || how > SHUT_RDWR)
		return -EINVAL;

	mutex_lock(&stream->node->flows->lock);
	if (sk->sk_state == TCP_LISTEN) {
		if (how != SHUT_WR)
			hornet_stream_unlisten(sk);
	} else if (READ_ONCE(stream->state) == HORNET_STREAM_CONNECTING) {
		hornet_stream_cancel(sk, HORNET_REASON_RESET);
		sock->state = SS_UNCONNECTED;
	} else {
		mutex_lock(&stream->lock);
		err = shut(stream, sk, how);
		mutex_unlock(&stream->lock);
	}
	mutex_unlock(&stream->node->flows->lock);
	return err;
}

/* NULL if there is no such option. @max is zero for a switch. */
static int *tcp_option(struct hornet_stream_options *options, int name, int *max)
{
	*max = 0;
	switch (name) {
	case TCP_NODELAY:
		return &options->nodelay;
	case TCP_CORK:
		return &options->cork;
	case TCP_KEEPIDLE:
		*max = MAX_TCP_KEEPIDLE;
		return &options->keep_idle;
	case TCP_KEEPINTVL:
		*max = MAX_TCP_KEEPINTVL;
		return &options->keep_interval;
	case TCP_KEEPCNT:
		*max = MAX_TCP_KEEPCNT;
		return &options->keep_count;
	default:
		return NULL;
	}
}

static void set_option(struct hornet_stream *stream, int *option, int value)
{
	mutex_lock(&stream->lock);
	if (!stream->options.keepalive)
		stream->heard_at = jiffies;
	WRITE_ONCE(*option, value);
	stream->more = false;
	hornet_stream_kick(stream);
	mutex_unlock(&stream->lock);
}

static void stream_keepalive(struct sock *sk, int on)
{
	struct hornet_stream *stream = hornet_stream_sk(sk)->stream;

	set_option(stream, &stream->options.keepalive, on);
}

static int stream_setsockopt(struct socket *sock, int level, int name, sockptr_t value,
			     unsigned int len)
{
	struct hornet_stream *stream = hornet_stream_of(sock);
	int *option, number, max, err;

	if (level != SOL_TCP)
		return hornet_setsockopt(sock, level, name, value, len);
	option = tcp_option(&stream->options, name, &max);
	if (!option)
		return -ENOPROTOOPT;
	err = hornet_option_int(&number, value, len);
	if (err)
		return err;
	if (max && (number < 1 || number > max))
		return -EINVAL;
	set_option(stream, option, max ? number : !!number);
	return 0;
}

static int stream_getsockopt(struct socket *sock, int level, int name, char __user *value,
			     int __user *len)
{
	int *option, number, max, size;

	if (level != SOL_TCP)
		return hornet_getsockopt(sock, level, name, value, len);
	option = tcp_option(&hornet_stream_of(sock)->options, name, &max);
	if (!option)
		return -ENOPROTOOPT;
	if (get_user(size, len))
		return -EFAULT;
	if (size < 0)
		return -EINVAL;
	number = READ_ONCE(*option);
	size = min_t(int, size, sizeof(number));
	return copy_to_user(value, &number, size) ? -EFAULT : put_user(size, len);
}

static struct proto stream_proto = {
	.name = "HORNET-STREAM",
	.owner = THIS_MODULE,
	.obj_size = sizeof(struct hornet_stream_sock),
	.init = stream_sock_init,
	.keepalive = stream_keepalive,
};

static const struct proto_ops stream_ops = {
	.family = PF_HORNET,
	.owner = THIS_MODULE,
	.release = stream_release,
	.bind = hornet_bind,
	.connect = hornet_stream_connect,
	.socketpair = sock_no_socketpair,
	.accept = hornet_stream_accept,
	.getname = hornet_getname,
	.poll = hornet_stream_poll,
	.ioctl = hornet_stream_ioctl,
	.listen = hornet_stream_listen,
	.shutdown = stream_shutdown,
	.setsockopt = stream_setsockopt,
	.getsockopt = stream_getsockopt,
	.sendmsg = hornet_stream_sendmsg,
	.recvmsg = hornet_stream_recvmsg,
	.mmap = sock_no_mmap,
	HORNET_SPLICE_EOF
};

const struct hornet_socket_type hornet_stream_type = {
	.type = SOCK_STREAM,
	.ip_protocol = IPPROTO_TCP,
	.proto = &stream_proto,
	.ops = &stream_ops,
	.sink_ops = &hornet_stream_sink_ops,
};
