# Takes each of several paths in turn, for ever. The first time, each prints its own backtrace.
use strict;
my $rounds = 400;
$| = 1;

sub trace {
    my (@shown, $line);
    for (my $depth = 0; my @frame = caller $depth; $depth++) {
        next if $frame[3] eq "(eval)" && !defined $frame[6];
        push @shown, qq(["$frame[3]", $line]) if $depth;
        $line = $frame[2];
    }
    print "[", join(", ", @shown, qq(["(main)", $line])), "]\n";
}

sub plain { trace() if $_[0]; my $i = $rounds; 1 while $i--; 1 }
sub calls_plain {
    plain($_[0]); 1
}

sub other { trace() if $_[0]; my $i = $rounds; 1 while $i--; 1 }
sub calls_other {
    eval { other($_[0]); 1 }
}

sub callback { trace() if $_[0]; my $i = $rounds; 1 while $i--; 1 }
sub through_c {
    my $first = shift;
    my @sorted = sort { callback($first) } 1, 2; 1
}

sub Shop::serve {
    $_[1]->($_[2]); 1
}

sub Tied::TIESCALAR { bless [] , "Tied" }
sub Tied::STORE { trace() if $_[1]; my $i = $rounds; 1 while $i--; 1 }
tie my $tied, "Tied";
sub stores {
    $tied = $_[0]; 1
}

sub deep {
    return 1 + deep($_[0] - 1, $_[1]) if $_[0];
    trace() if $_[1]; my $i = $rounds; 1 while $i--; 1
}

my $closure = sub { trace() if $_[0]; my $i = $rounds; 1 while $i--; 1 };
for (my $first = 1;; $first = 0) {
    calls_plain($first);
    calls_other($first);
    through_c($first);
    Shop->serve($closure, $first);
    stores($first);
    deep(20, $first);
    print "\n" if $first;
}
