// A spreadsheet driven by commands on standard input: formulas, ranges, cached
// values and errors. Its functions register themselves before main runs.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace sheet
{

class Error : public std::exception
{
public:
    Error(const char* code, std::string detail) : m_code(code), m_detail(std::move(detail)) {}
    const char* what() const noexcept override { return m_detail.c_str(); }
    const char* code() const noexcept { return m_code; }

private:
    const char* m_code;
    std::string m_detail;
};

struct SyntaxError : Error
{
    SyntaxError(const std::string& wanted, const char* rest)
        : Error("#SYNTAX", "expected " + wanted + " at '" + rest + "'") {}
};

using Numbers = std::vector<double>;

struct Function
{
    Function(const char* name, std::size_t fewest, double (*apply)(Numbers&))
        : name(name), fewest(fewest), apply(apply), next(first)
    {
        first = this;
    }

    static const Function* first;
    std::string name;
    std::size_t fewest;
    double (*apply)(Numbers&);
    const Function* next;
};

const Function* Function::first = nullptr;

static double total(Numbers& v)
{
    double sum = 0;
    for (double x : v)
        sum += x;
    return sum;
}

static const Function sumFunction("SUM", 0, total);
static const Function meanFunction("MEAN", 1, [](Numbers& v) { return total(v) / v.size(); });
static const Function minFunction("MIN", 1, [](Numbers& v) { return *std::min_element(v.begin(), v.end()); });
static const Function maxFunction("MAX", 1, [](Numbers& v) { return *std::max_element(v.begin(), v.end()); });
static const Function rootFunction("SQRT", 1, [](Numbers& v) {
    if (v.front() < 0)
        throw Error("#NUM", "root of a negative number");
    return std::sqrt(v.front());
});

struct Address
{
    int column, row;

    bool operator<(const Address& o) const { return row != o.row ? row < o.row : column < o.column; }
    std::string name() const { return static_cast<char>('A' + column) + std::to_string(row); }
};

class Sheet;

struct Formula
{
    Formula() { ++alive; }
    virtual ~Formula() { --alive; }
    virtual double value(Sheet& sheet) const = 0;
    virtual void gather(Sheet& sheet, Numbers& into) const { into.push_back(value(sheet)); }

    static inline int alive = 0;
};

using FormulaPtr = std::unique_ptr<Formula>;

// Declared before any sheet, so its destructor would see a formula that leaked.
static struct Session
{
    Session()
    {
        std::printf("functions:");
        for (const Function* f = Function::first; f; f = f->next)
            std::printf(" %s", f->name.c_str());
        std::printf("\n");
    }
    ~Session() { std::printf("%d evaluations, %d formulas left\n", evaluations, Formula::alive); }

    int evaluations = 0;
} session;

class Sheet
{
public:
    void set(Address at, FormulaPtr formula)
    {
        m_cells[at].formula = std::move(formula);
        ++m_revision;
    }

    bool erase(Address at)
    {
        ++m_revision;
        return m_cells.erase(at) != 0;
    }

    bool has(Address at) const { return m_cells.find(at) != m_cells.end(); }

    double value(Address at)
    {
        auto found = m_cells.find(at);
        if (found == m_cells.end())
            throw Error("#REF", at.name() + " is empty");
        Cell& cell = found->second;
        if (cell.busy)
            throw Error("#CYCLE", at.name() + " depends on itself");
        if (cell.revision != m_revision) {
            Busy guard(cell.busy);
            ++session.evaluations;
            cell.cached = cell.formula->value(*this);
            cell.revision = m_revision;
        }
        return cell.cached;
    }

    void print()
    {
        int row = 0;
        for (const auto& [at, cell] : m_cells) {
            if (at.row != row)
                std::printf(row ? "\n%3d" : "%3d", at.row);
            row = at.row;
            try {
                std::printf(" %c=%.3f", 'A' + at.column, value(at));
            } catch (const Error& e) {
                std::printf(" %c=%s", 'A' + at.column, e.code());
            }
        }
        std::printf("\n");
    }

private:
    struct Cell
    {
        FormulaPtr formula;
        double cached = 0;
        int revision = 0;
        bool busy = false;
    };

    struct Busy
    {
        explicit Busy(bool& flag) : flag(flag) { flag = true; }
        ~Busy() { flag = false; }
        bool& flag;
    };

    std::map<Address, Cell> m_cells;
    int m_revision = 0;
};

struct Constant : Formula
{
    explicit Constant(double number) : number(number) {}
    double value(Sheet&) const override { return number; }
    double number;
};

struct Range : Formula
{
    Range(Address from, Address to) : from(from), to(to) {}

    double value(Sheet& sheet) const override
    {
        if (from < to || to < from)
            throw Error("#VALUE", "a range is not a number");
        return sheet.value(from);
    }

    void gather(Sheet& sheet, Numbers& into) const override
    {
        for (int row = from.row; row <= to.row; ++row)
            for (int column = from.column; column <= to.column; ++column)
                if (sheet.has({column, row}))
                    into.push_back(sheet.value({column, row}));
    }

    Address from, to;
};

struct Operation : Formula
{
    Operation(char symbol, FormulaPtr left, FormulaPtr right)
        : symbol(symbol), left(std::move(left)), right(std::move(right)) {}

    double value(Sheet& sheet) const override
    {
        if (symbol == '?') {
            try {
                return left->value(sheet);
            } catch (const Error& e) {
                // A fallback would make a cycle's value depend on where it is entered.
                if (std::string("#CYCLE") == e.code())
                    throw;
                return right->value(sheet);
            }
        }
        const double a = left->value(sheet);
        const double b = right->value(sheet);
        switch (symbol) {
        case '+': return a + b;
        case '-': return a - b;
        case '*': return a * b;
        }
        if (b == 0)
            throw Error("#DIV", "division by zero");
        return a / b;
    }

    char symbol;
    FormulaPtr left, right;
};

struct Call : Formula
{
    explicit Call(const Function& function) : function(function) {}

    double value(Sheet& sheet) const override
    {
        Numbers numbers;
        for (const FormulaPtr& argument : arguments)
            argument->gather(sheet, numbers);
        if (numbers.size() < function.fewest)
            throw Error("#VALUE", function.name + " has nothing to work on");
        return function.apply(numbers);
    }

    const Function& function;
    std::vector<FormulaPtr> arguments;
};

class Parser
{
public:
    // Rows are shifted so that one formula can be filled down a column.
    Parser(const char* text, int shift) : m_at(text), m_shift(shift) {}

    const char* rest() const { return m_at; }

    bool accept(char c)
    {
        if (peek() != c)
            return false;
        ++m_at;
        return true;
    }

    void expect(char c)
    {
        if (!accept(c))
            throw SyntaxError(std::string(1, c), m_at);
    }

    Address address()
    {
        if (!isLetter(peek()))
            throw SyntaxError("a cell", m_at);
        const int column = *m_at++ - 'A';
        const int shift = accept('$') ? 0 : m_shift;
        char* end;
        const long row = std::strtol(m_at, &end, 10);
        if (row < 1 || row > 999)
            throw SyntaxError("a row", m_at);
        m_at = end;
        return {column, static_cast<int>(row) + shift};
    }

    FormulaPtr whole()
    {
        FormulaPtr result = formula(0);
        if (peek())
            throw SyntaxError("an operator", m_at);
        return result;
    }

private:
    static bool isLetter(char c) { return c >= 'A' && c <= 'Z'; }

    char peek()
    {
        while (*m_at == ' ')
            ++m_at;
        return *m_at;
    }

    FormulaPtr formula(int level)
    {
        static const std::string symbols[] = {"?", "+-", "*/"};
        if (level == 3)
            return term();
        FormulaPtr left = formula(level + 1);
        while (symbols[level].find(peek()) != std::string::npos) {
            const char symbol = *m_at++;
            FormulaPtr right = formula(level + 1);
            left = std::make_unique<Operation>(symbol, std::move(left), std::move(right));
        }
        return left;
    }

    FormulaPtr call()
    {
        std::string name;
        while (isLetter(*m_at))
            name += *m_at++;
        const Function* function = Function::first;
        while (function && function->name != name)
            function = function->next;
        if (!function)
            throw Error("#NAME", "no function " + name);
        auto result = std::make_unique<Call>(*function);
        expect('(');
        do
            result->arguments.push_back(formula(0));
        while (accept(','));
        expect(')');
        return result;
    }

    FormulaPtr term()
    {
        if (accept('(')) {
            FormulaPtr inner = formula(0);
            expect(')');
            return inner;
        }
        if (isLetter(peek())) {
            if (isLetter(m_at[1]))
                return call();
            const Address from = address();
            return std::make_unique<Range>(from, accept(':') ? address() : from);
        }
        char* end;
        const double number = std::strtod(m_at, &end);
        if (end == m_at)
            throw SyntaxError("a value", m_at);
        m_at = end;
        return std::make_unique<Constant>(number);
    }

    const char* m_at;
    int m_shift;
};

static void execute(Sheet& sheet, const char* line)
{
    Parser parser(line, 0);
    if (parser.accept('!')) {
        sheet.print();
    } else if (parser.accept('?')) {
        std::printf("%s is %.4f\n", line + 1, parser.whole()->value(sheet));
    } else if (parser.accept('-')) {
        std::puts(sheet.erase(parser.address()) ? "erased" : "already empty");
    } else {
        const Address from = parser.address();
        const Address to = parser.accept(':') ? parser.address() : from;
        parser.expect('=');
        for (int row = from.row; row <= to.row; ++row)
            sheet.set({from.column, row}, Parser(parser.rest(), row - from.row).whole());
    }
}

} // namespace sheet

int main()
{
    static sheet::Sheet book;
    char line[200];
    while (std::scanf(" %199[^\n]", line) == 1) {
        try {
            sheet::execute(book, line);
        } catch (const sheet::SyntaxError& e) {
            std::printf("cannot read \"%s\": %s\n", line, e.what());
        } catch (const std::exception& e) {
            std::printf("%s: %s\n", line, e.what());
        }
    }
}
