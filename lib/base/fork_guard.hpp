#pragma once

/// Keeps a forked child from holding this process's sockets open, which would hide its death from the other ends.
/// Any thread may call these.
namespace colane::detail::fork_guard {

/// A child that is forked from now on closes this socket at once.
void add(int socket);
/// To be called before the socket is closed or handed on.
void remove(int socket) noexcept;
/// Changes in a forked child.
int generation();

}  // namespace colane::detail::fork_guard
