namespace game {
struct Lock {
    int turns;
    int turn(int by);
    int turn(const char *text);
    bool operator<(const Lock &other) const;
};
int opened;
int Lock::turn(int by) { return turns += by * 77 + opened; }
int Lock::turn(const char *text) { return turn(text[0]) + 1; }
bool Lock::operator<(const Lock &other) const { return turns < other.turns; }
}
