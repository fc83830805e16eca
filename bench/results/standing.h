// Rows that are rivals, and the cells that say how each stands among them.
#pragma once

#include "bench/contest/contest.h"
#include "bench/results/row.h"

namespace attnlab {

/// The axes that the user is free to choose, as opposed to those that describe the work.
const std::vector<std::string>& chosen_axes();

/// Equal for rivals: rows of one phase that differ only in chosen axes.
std::string workload_key(const Row& row);

bool is_timed(const Row& row);

/// The timed rows by workload and phase, in order of appearance.
std::vector<RowList> rivals_among(const RowList& rows);

void set_standing(Row& row, const Slowdown& slowdown, bool has_won);
/// Sets the standing's cells to those of another row, empty or not.
void copy_standing(const Row& from, Row& to);
Slowdown slowdown_of(const Row& row);
bool is_best(const Row& row);
bool is_slower(const Row& row);
bool is_tied(const Row& row);

/// The best row, if all of these were timed against it. Times that were taken apart show the
/// machine's changes of mood as well as the rows' differences, so they give no answer.
const Row* best_of(const RowList& rivals);

/// The row's time for the same work over the other's, if they were timed together.
std::optional<Slowdown> slowdown_between(const Row& row, const Row& other);

/// "best", "tied: 1.01x (0.97 to 1.05)" or "slower: 1.50x (1.41 to 1.62)".
std::string describe_standing(const Row& row);

/// A warning if rows are tied only because their intervals are wide, and else nothing.
std::string doubt_about_ties(const RowList& rows);

}  // namespace attnlab
