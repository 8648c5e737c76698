// What a run shows that is worth keeping: edges, how comparisons came out, and unusual behaviour.

static u8 hits[FEATURES];
static u32 features[FEATURES], feature_count;

typedef enum { EQUAL, JUST_BELOW, JUST_ABOVE, BELOW, ABOVE, SIGN_MATTERS, RELATIONS } Relation;

static void add_feature(u64 feature, u8 most) {
  u8 *count = &hits[feature %= FEATURES];
  if (!*count) features[feature_count++] = feature;
  *count += *count < most;
}

static void clear_feedback(void) {
  while (feature_count) hits[features[--feature_count]] = 0;
  hint_count = world->run_site_count = 0;
}

// Whether the last run showed something new. With `learns`, it will not be new again.
static bool is_novel(bool has_finished, bool learns) {
  bool is_new = false;
  for (u32 i = 0; i < feature_count; i++) {
    u8 count = hits[features[i]], bucket = count < 3 ? count : count < 8 ? 4 : 8;
    u8 *seen = &world->guide.seen[has_finished][features[i]];
    if (!has_finished) bucket = !world->guide.seen[true][features[i]];
    is_new |= bucket & ~*seen;
    if (learns) *seen |= bucket;
  }
  return is_new;
}

static void note_block(Machine *m, const SiteRow *site) {
  u32 number = site - m->program.sites;
  m->run.path = m->run.path * 31 + number;
  if (m == world->witness) return;
  add_feature(mix(m->run.last_block + m->salt, number), 8);
  m->run.last_block = number;
  if (m == world->reference && world->site_stamps[number] != run_stamp)
    world->site_stamps[number] = run_stamp, world->run_sites[world->run_site_count++] = number;
}

static bool has_seen(u64 site, Relation relation) {
  return world->guide.seen[true][mix(site, relation) % FEATURES];
}

static void note_comparison(Machine *m, u64 site, u64 left, u64 right, i64 width) {
  if (m == world->witness) return;
  site = mix(site, m->salt), left = truncated(left, width), right = truncated(right, width);
  i64 gap = extended(left - right, width);
  Relation relation = !gap ? EQUAL : gap == -1 ? JUST_BELOW : gap == 1 ? JUST_ABOVE : left < right ? BELOW : ABOVE;
  if ((left < right) != (extended(left, width) < extended(right, width))) relation = SIGN_MATTERS;
  u64 feature = mix(site, relation);
  m->run.path = m->run.path * 31 + !gap;
  // A loop gives the same relation many times, and a few of those are enough to aim at.
  if (!hits[feature % FEATURES] || mix(input.seed, left ^ cells_used) % 16 == 0) {
    i64 place = hint_count < MOST_HINTS ? hint_count++ : (i64)(mix(site, left) % MOST_HINTS);
    hints[place] = (Hint){left, right, site, width, cells_used};
  }
  add_feature(feature, 1);
}

// Votes are cast as inputs are first sought, and are looked at for one that may be reported.
static bool is_voting(const Machine *m) {
  return m == world->reference && !world->witness_traps && (world->watches_arithmetic || world->is_learning);
}

// A witness does not trap when a pointer leaves a local array.
static bool is_voting_on_stack(const Machine *m) {
  return m == world->reference && (world->is_confirming || world->is_learning);
}

static Frame *top_frame(Machine *m) {
  u64 sp = stack_pointer(m);
  while (m->run.frame_count > 1 && m->frames[m->run.frame_count - 1].entry_sp < sp) m->run.frame_count--;
  return &m->frames[MAX(m->run.frame_count - 1, 0)];
}

static u32 votes_for(u64 key) {
  for (u64 i = 0; i < 4; i++) {
    Vote *vote = &world->votes[(key + i) % VOTES];
    if (vote->key && vote->key != (u32)(key >> 32)) continue;
    if (world->is_learning && vote->stamp != run_stamp) *vote = (Vote){key >> 32, run_stamp, vote->count + plainness};
    return vote->count;
  }
  return UINT32_MAX / 4;  // The table is full.
}

// Without a witness that traps, an index that is out of bounds or a shift that is too long shows
// only as an instruction that does what it seldom does, from the same callers, on plain inputs.
// `deed` says what it did. Only an instruction that mostly does what `may_go_wrong` is suspected.
static bool is_unusual(Machine *m, u64 deed, bool may_go_wrong) {
  u64 site = mix(top_frame(m)->callers, m->run.pc);
  u32 all = votes_for(site), alike = votes_for(mix(site, deed + 1));
  if (all == UINT32_MAX / 4) return false;
  if (may_go_wrong) votes_for(mix(site, 0));
  return !world->is_learning && 3 * alike < all && 3 * votes_for(mix(site, 0)) > all;
}

// Whether the instruction in hand has ever done what may go wrong, from the same callers.
static bool has_gone_near(Machine *m) {
  u32 votes = votes_for(mix(mix(top_frame(m)->callers, m->run.pc), 0));
  return votes && votes != UINT32_MAX / 4;
}
